// A bucket actor that drops objects whose key it has seen lately, and lets the rest through at a
// limited rate, across all requests.
#pragma once

#include <sakia/bucket_actor.hpp>

#include <chrono>
#include <deque>
#include <string>
#include <unordered_set>

struct NextTurn {};
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(NextTurn)

using ThrottleActor = sakia::BucketActor::extend<caf::reacts_to<NextTurn>>;

class Throttle : public ThrottleActor::base {
 public:
  struct Options {
    explicit Options(const sakia::Settings& settings)
        : interval{settings.duration("interval")},
          remember{static_cast<std::size_t>(settings.integer("remember", 100'000))} {}

    sakia::Duration interval;  ///< Between two firings.
    std::size_t remember;      ///< How many keys.
  };

  Throttle(caf::actor_config& config, sakia::BucketPort port, Options options)
      : ThrottleActor::base{config}, port_{std::move(port)}, options_{options} {}

  behavior_type make_behavior() override {
    return {
        [this](sakia::HeldObject& object) {
          if (is_repeat(object.key())) return port_.drop(object);
          waiting_.push_back(std::move(object));
          if (!is_pausing_) take_turn();
        },
        [](const sakia::RequestClosed&) {},  // Its objects wait their turn all the same.
        [this](NextTurn) { take_turn(); },
    };
  }

 private:
  void take_turn() {
    is_pausing_ = !waiting_.empty();
    if (!is_pausing_) return;
    port_.fire(waiting_.front());
    waiting_.pop_front();
    delayed_send(ThrottleActor{this}, options_.interval, NextTurn{});
  }

  bool is_repeat(std::string_view key) {
    if (!seen_.emplace(key).second) return true;
    by_age_.emplace_back(key);
    if (by_age_.size() > options_.remember) {
      seen_.erase(by_age_.front());
      by_age_.pop_front();
    }
    return false;
  }

  sakia::BucketPort port_;
  Options options_;
  std::unordered_set<std::string> seen_;
  std::deque<std::string> by_age_;
  std::deque<sakia::HeldObject> waiting_;
  bool is_pausing_ = false;
};
