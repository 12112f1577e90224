#pragma once

#include "buckets/durable_store.hpp"
#include "buckets/store/store.hpp"
#include "buckets/work.hpp"

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>

namespace sakia::impl {

/// Moves `.persist` objects between the object store and the durable store, which it opens on its
/// first use. Outside a server, it stores the writes to collections too. Its calls block, and throw
/// `Error`.
class Archive {
 public:
  explicit Archive(std::filesystem::path data_folder) : folder_{std::move(data_folder)} {}
  /// With a store for each app, which `open` gives.
  using Open = std::function<std::unique_ptr<DurableStore>(const std::string& app)>;
  explicit Archive(Open open) : open_{std::move(open)} {}

  /// Stores all of them, or none.
  void put(const Plan& plan, std::span<const Persist> persists);
  /// Null if there is no such object.
  ObjectPtr load(const Plan& plan, AppStore& store, std::string_view bucket, std::string_view key);

 private:
  DurableStore& durable(const std::string& app);

  std::filesystem::path folder_;
  Open open_;
  std::map<std::string, std::unique_ptr<DurableStore>> stores_;
};

}  // namespace sakia::impl
