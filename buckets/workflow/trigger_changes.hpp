#pragma once

#include "buckets/checkpoint.hpp"
#include "buckets/workflow/checkpoint_size.hpp"

#include <cstdint>
#include <utility>
#include <vector>

namespace sakia::impl {

/// What has happened to one request's trigger since the request's last checkpoint.
struct TriggerChanges {
  /// Once the events outweigh the state, it is cheaper to save that again.
  void add(TriggerEvent event) {
    log_size += metadata_size(event);
    log.push_back(std::move(event));
    if (log_size <= state_size) return;
    keeps_state = false;
    log = {};
  }

  ObjectId last_object{};        ///< Objects with a higher ID are new.
  std::uint64_t state_size = 0;  ///< As it was last saved.
  bool keeps_state = false;      ///< Its events go to `log`, and its state is not saved again.
  std::vector<TriggerEvent> log{};
  std::uint64_t log_size = 0;
  std::vector<ObjectPtr> released{};  ///< Of those that the checkpoint has.
};

}  // namespace sakia::impl
