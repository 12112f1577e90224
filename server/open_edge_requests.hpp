#pragma once

#include "core/clock.hpp"

#include <list>
#include <memory>
#include <mutex>

namespace sakia::impl {

/// The edge requests at the edge that may yet call a function. Thread-safe; a `shared_ptr` must own
/// it.
class OpenEdgeRequests : public std::enable_shared_from_this<OpenEdgeRequests> {
 public:
  /// The edge request is open for as long as the result has an owner.
  std::shared_ptr<const void> open(Time now) {
    const std::lock_guard lock{mutex_};
    const auto place = starts_.insert(starts_.end(), now);
    return {&*place, [self = shared_from_this(), place](const void*) {
              const std::lock_guard closing{self->mutex_};
              self->starts_.erase(place);
            }};
  }

  [[nodiscard]] std::size_t count() const {
    const std::lock_guard lock{mutex_};
    return starts_.size();
  }

  /// When the oldest began, or `never`.
  [[nodiscard]] Time since() const {
    const std::lock_guard lock{mutex_};
    return starts_.empty() ? never : starts_.front();
  }

 private:
  mutable std::mutex mutex_;
  std::list<Time> starts_;
};

}  // namespace sakia::impl
