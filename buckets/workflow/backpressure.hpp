#pragma once

#include "buckets/workflow/shared_triggers.hpp"
#include "core/limits.hpp"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Keeps cross-request triggers from starting requests faster than those end. While too many
/// firings are active, objects wait in front of the triggers. While too many objects wait, an
/// embedded runtime's callers wait for their results, and so submit no more. Sources wait sooner:
/// while the waiting objects and the inputs of firings take much memory.
class Backpressure {
 public:
  /// `triggers`, `inputs` and `news` must outlive it.
  Backpressure(std::size_t most_firings, const SharedTriggers& triggers,
               const TriggerInputs& inputs, std::vector<News>& news)
      : most_firings_{most_firings}, triggers_{triggers}, inputs_{inputs}, news_{news} {}

  void add_firing() { ++firings_; }
  void remove_firing() { --firings_; }
  /// For an app with sources. `store_size` is in bytes.
  void limit_backlog(std::uint64_t store_size) {
    most_backlog_ = std::min(128 * limits::mib, store_size / 4);
  }
  /// A firing's part of the backlog was `size`, and is `next` now.
  void resize_firing(std::uint64_t& size, std::uint64_t next) {
    firing_bytes_ += next - std::exchange(size, next);
  }
  [[nodiscard]] bool has_backlog() const {
    return most_backlog_ &&
           firing_bytes_ + inputs_.bytes() + triggers_.overdue_size() > *most_backlog_;
  }
  /// Whether objects must wait.
  [[nodiscard]] bool is_full() const {
    return firings_ + triggers_.out.request_count() >= most_firings_;
  }

  /// Outside a server: tells of a request's end, unless its caller must wait.
  void report(Outcome&& outcome, bool is_firing) {
    if (has_room() || is_firing || outcome.state != Outcome::State::succeeded) {
      std::get<Ended>(news_.emplace_back()).outcome = std::move(outcome);
    } else {
      held_.push_back(std::move(outcome));
    }
  }
  /// Call it after objects have stopped waiting.
  void release() {
    if (held_.empty() || !has_room()) return;
    for (Outcome& outcome : std::exchange(held_, {})) report(std::move(outcome), false);
  }

 private:
  [[nodiscard]] bool has_room() const {
    return inputs_.size() < limits::waiting_objects && !has_backlog();
  }

  const std::size_t most_firings_;
  const SharedTriggers& triggers_;
  const TriggerInputs& inputs_;
  std::vector<News>& news_;
  std::size_t firings_ = 0;
  std::uint64_t firing_bytes_ = 0;
  std::optional<std::uint64_t> most_backlog_;
  std::vector<Outcome> held_;
};

}  // namespace sakia::impl
