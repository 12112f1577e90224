// Where a pipeline's results go. Not part of the API.
#pragma once

#include <sakia/detail/stream/stage.hpp>
#include <sakia/error.hpp>
#include <sakia/function.hpp>

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace sakia::detail::stream {

/// Writes events as lines, many in an object: to the step's bucket, or with none as replies.
template <class T>
class WriteLines final : public OneInput<T> {
 public:
  using OneInput<T>::OneInput;

  void push(const T& line, Millis /*time*/) override {
    constexpr std::size_t object_size = 1 << 20;
    lines_.append(std::string_view{line}).push_back('\n');
    if (lines_.size() >= object_size) finish();
  }

  void finish() override {
    if (lines_.empty()) return;
    Stage& stage = this->stage_;
    if (this->step_.name.empty()) {
      stage.ctx.reply(lines_, {.key = stage.key});
    } else {
      stage.ctx.send(this->step_.name, lines_, {.key = stage.key});
    }
    lines_.clear();
  }

 private:
  std::string lines_;
};

/// Sends an object for each event, with the key that `F` gives and the bytes that `G` gives.
template <class T, class F, class G>
class SendEach final : public OneInput<T> {
 public:
  using OneInput<T>::OneInput;

  void push(const T& event, Millis time) override {
    Stage& stage = this->stage_;
    const Step& step = this->step_;
    const auto key_of = [&] {
      key_ = std::invoke(step.first.template as<F>(), event);
      if (key_.size() > 64 << 10) throw Error{"its key passes the limit of 64 KiB"};
    };
    if (!stage.attempt(step, key_of)) return;
    stage.apply(
        step, [&]() -> decltype(auto) { return std::invoke(step.second.template as<G>(), event); },
        [&](std::string_view bytes) {
          const EventTime when = time == no_time ? EventTime{} : stage.window_time.value_or(time);
          stage.ctx.send(step.name, bytes, {.key = key_, .event_time = when});
        });
  }

 private:
  std::string key_;
};

}  // namespace sakia::detail::stream
