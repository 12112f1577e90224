#pragma once

#include "core/clock.hpp"

#include <list>
#include <memory>

namespace sakia::impl {

/// The requests at the edge that may yet call a function. A `shared_ptr` must own it.
class OpenEdgeRequests : public std::enable_shared_from_this<OpenEdgeRequests> {
 public:
  /// The request is open for as long as the result has an owner.
  std::shared_ptr<const void> open(Time now) {
    const auto place = starts_.insert(starts_.end(), now);
    return {&*place,
            [self = shared_from_this(), place](const void*) { self->starts_.erase(place); }};
  }

  [[nodiscard]] std::size_t count() const { return starts_.size(); }
  /// When the oldest began, or `never`.
  [[nodiscard]] Time since() const { return starts_.empty() ? never : starts_.front(); }

 private:
  std::list<Time> starts_;
};

}  // namespace sakia::impl
