#pragma once

#include "actors/apps/permit.hpp"
#include "core/clock.hpp"

#include <list>
#include <memory>
#include <utility>

namespace sakia::impl {

/// The requests at the edge that may yet call a function. A `shared_ptr` must own it.
class OpenEdgeRequests : public std::enable_shared_from_this<OpenEdgeRequests> {
 public:
  /// `of_node` counts those of all shards.
  explicit OpenEdgeRequests(
      std::shared_ptr<AdmissionCounter> of_node = std::make_shared<AdmissionCounter>())
      : of_node_{std::move(of_node)} {}

  /// The request is open for as long as the result has an owner.
  std::shared_ptr<const void> open(Time now) {
    const auto place = starts_.emplace(starts_.end(), now, Permit{of_node_});
    return {&*place,
            [self = shared_from_this(), place](const void*) { self->starts_.erase(place); }};
  }

  [[nodiscard]] std::size_t count() const { return starts_.size(); }
  /// When the oldest began, or `never`.
  [[nodiscard]] Time since() const { return starts_.empty() ? never : starts_.front().first; }

 private:
  const std::shared_ptr<AdmissionCounter> of_node_;
  std::list<std::pair<Time, Permit>> starts_;
};

}  // namespace sakia::impl
