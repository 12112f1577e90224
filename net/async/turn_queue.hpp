#pragma once

#include "net/async/strand.hpp"

#include <deque>
#include <memory>
#include <utility>

namespace sakia::impl {

/// Lets coroutines on one loop take turns, first come first served. A coroutine that waits blocks
/// nothing.
class TurnQueue {
 public:
  /// The next coroutine goes on when this is destroyed.
  using Turn = std::shared_ptr<void>;

  explicit TurnQueue(Strand& strand) : strand_{strand} {}
  TurnQueue(const TurnQueue&) = delete;

  /// The coroutine always goes on in a later job, so never in the middle of its caller.
  Async<Turn> take() {
    const auto join = [this](Strand::Job go_on) {
      queue_.push_back(std::move(go_on));
      if (queue_.size() == 1) queue_.front()();
    };
    co_await strand_.until_called(join);
    co_return make_turn();
  }

  [[nodiscard]] bool is_empty() const { return queue_.empty(); }

 private:
  Turn make_turn() {
    return {this, [this](void*) {
              queue_.pop_front();
              if (!queue_.empty()) queue_.front()();
            }};
  }

  Strand& strand_;
  std::deque<Strand::Job> queue_;  ///< The first has the turn.
};

}  // namespace sakia::impl
