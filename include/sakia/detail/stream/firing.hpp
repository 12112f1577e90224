// What the functions of all kinds of window have in common. Not part of the API.
#pragma once

#include <sakia/detail/stream/plan.hpp>
#include <sakia/detail/stream/runs.hpp>
#include <sakia/detail/stream/stage.hpp>
#include <sakia/error.hpp>
#include <sakia/function.hpp>

#include <cstdlib>
#include <string>

namespace sakia::detail::stream {

/// The trigger's window that has started this invocation.
struct Firing {
  explicit Firing(Stage& stage)
      : start{param(stage, "window_start")}, end{param(stage, "window_end")} {
    if (!stage.head().window.by_arrival) stage.window_time = end - 1;
  }

  /// For the runs that go to the same group of a later window.
  [[nodiscard]] static RunWriter writer(Stage& stage, Millis time) {
    RunWriter runs{stage.ctx, stage.head(), stage.head().name};
    runs.begin(stage.ctx.input().group(), time);
    return runs;
  }

  Millis start;
  Millis end;

 private:
  static Millis param(const Stage& stage, const char* name) {
    const auto text = stage.ctx.param(name);
    if (!text) throw Fatal{"only its window may start this function; call the pipeline's input"};
    return std::strtoll(std::string{*text}.c_str(), nullptr, 10);
  }
};

}  // namespace sakia::detail::stream
