#pragma once

#include "core/ids.hpp"
#include "core/plan.hpp"

#include <cstdint>
#include <memory>

namespace sakia::impl {

class AppStore;
class CollectionAccess;

/// A loaded app.
struct AppHandle {
  AppId id{};
  std::shared_ptr<const Plan> plan;
  std::shared_ptr<AppStore> store;  ///< Makes its inputs; see buckets/store/store.hpp.
  Duration boot_time{};             ///< Of loading and initialising its code.
  /// Set only in the coordinator's own handle, if the app has collections.
  std::shared_ptr<CollectionAccess> access{};
  /// For `Node::join`: the shard that has loaded it, and its ID there.
  std::uint32_t loader = 0;
  AppId loaded_as{};
};

}  // namespace sakia::impl
