// A bucket actor that adds up the numbers of all requests, and emits their sum a period after the
// first of them. No number is lost or counted twice if the actor or its server restarts.
#pragma once

#include <sakia/bucket_actor.hpp>

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

struct PeriodEnded {};
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(PeriodEnded)

using TallyActor =
    sakia::BucketActor::extend<caf::reacts_to<sakia::Draining>, caf::reacts_to<PeriodEnded>>;

class Tally : public TallyActor::base {
 public:
  struct Options {
    explicit Options(const sakia::Settings& settings) : period{settings.duration("period")} {}

    sakia::Duration period;
  };

  Tally(caf::actor_config& config, sakia::BucketPort port, Options options)
      : TallyActor::base{config}, port_{std::move(port)}, options_{options} {}

  behavior_type make_behavior() override {
    if (sum_) start_period();  // It has been restored.
    return {
        [this](const sakia::HeldObject& object) { add(object); },
        [](const sakia::RequestClosed&) {},
        [this](sakia::Draining) { emit_sum(); },
        [this](PeriodEnded) {
          is_in_period_ = false;
          emit_sum();
        },
    };
  }

  [[nodiscard]] std::string save() const { return sum_ ? sakia::encode(*sum_) : ""; }
  void restore(std::string_view saved) { sum_ = sakia::decode<std::int64_t>(saved); }

 private:
  void add(const sakia::HeldObject& object) {
    const std::string_view text = object.text();
    std::int32_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc{} || end != text.data() + text.size()) {
      return port_.reject(object, "it is no whole number of 32 bits");
    }
    sum_ = sum_.value_or(0) + number;
    port_.drop(object);
    start_period();
  }

  void emit_sum() {
    if (sum_) port_.emit(sakia::NewObject{.bytes = std::to_string(*sum_), .key = "sum"});
    sum_.reset();
  }

  void start_period() {
    if (std::exchange(is_in_period_, true)) return;
    delayed_send(TallyActor{this}, options_.period, PeriodEnded{});
  }

  sakia::BucketPort port_;
  Options options_;
  std::optional<std::int64_t> sum_;
  bool is_in_period_ = false;
};
