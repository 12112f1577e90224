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

  /// Up to `width` have a turn at once.
  explicit TurnQueue(Strand& strand, std::size_t width = 1) : strand_{strand}, width_{width} {}
  TurnQueue(const TurnQueue&) = delete;

  /// The coroutine always goes on in a later job, so never in the middle of its caller.
  Async<Turn> take() {
    const auto join = [this](Strand::Job go_on) {
      waiting_.push_back(std::move(go_on));
      admit();
    };
    co_await strand_.until_called(join);
    co_return make_turn();
  }

  [[nodiscard]] bool is_empty() const { return holders_ == 0; }

 private:
  Turn make_turn() {
    return {this, [this](void*) {
              --holders_;
              admit();
            }};
  }

  void admit() {
    if (holders_ == width_ || waiting_.empty()) return;
    ++holders_;
    waiting_.front()();
    waiting_.pop_front();
  }

  Strand& strand_;
  const std::size_t width_;
  std::size_t holders_ = 0;
  std::deque<Strand::Job> waiting_;
};

}  // namespace sakia::impl
