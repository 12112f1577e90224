#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/early_exit.hpp"
#include "cli/line_splitter.hpp"
#include "cli/printer.hpp"
#include "cli/progress.hpp"
#include "core/clock.hpp"
#include "core/file.hpp"
#include "core/limits.hpp"
#include "core/units.hpp"

#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

namespace sakia::impl {
namespace {

std::string describe(const Status& status) {
  std::string text = std::to_string(status.invocations_done) + " done, " +
                     std::to_string(status.invocations_running) + " running, " +
                     std::to_string(status.invocations_queued) + " queued";
  if (status.failed_attempts > 0) text += ", " + std::to_string(status.failed_attempts) + " failed";
  text += "; store " + format_size(status.used_bytes);
  if (status.spilled_bytes > 0) text += ", disk " + format_size(status.spilled_bytes);
  return text;
}

Printer::Options printing_for(const RunCommand& command) {
  const std::uint64_t store = command.runtime.store_size;
  return {.hold_firings = !command.stream,
          .most_bytes = store == 0 ? limits::line_size : std::min(limits::line_size, store / 4),
          .on_broken_output = [](const Error& error) {
            console().report(error.what());
            exit_early(ExitStatus::failure);
          }};
}

void print_partial_result(const PartialResult& partial) {
  if (partial.is_reset) {
    console().report(describe_reset(partial.function, static_cast<std::uint64_t>(partial.attempt)));
    return;
  }
  try {
    console().print(partial.bytes);
  } catch (const Error& error) {
    console().report(error.what());
    exit_early(ExitStatus::failure);
  }
}

class Run {
 public:
  explicit Run(RunCommand command)
      : command_{std::move(command)}, printer_{printing_for(command_)}, app_{load()} {}

  ExitStatus finish() {
    std::optional<Progress> progress;
    const bool typed = command_.reads_standard_input && ::isatty(STDIN_FILENO) != 0;
    if (!typed) progress.emplace([this] { return describe(status()); });

    std::optional<LastWork> complete_trace;
    if (!command_.runtime.trace_file.empty()) complete_trace.emplace([this] { abandon(); });

    std::optional<Duration> time_left = command_.call.timeout;
    const Duration begun = uptime();
    if (command_.stream) {
      call_for_each_line();
    } else if (!read_sources()) {
      call_once();
    } else if (time_left) {
      time_left = std::max(*time_left - (uptime() - begun), Duration{});
    }
    app_.drain(time_left);
    printer_.finish();
    return printer_.failures() == 0 ? ExitStatus::success : ExitStatus::failure;
  }

 private:
  App load() {
    const Progress progress{[] { return "compiling and loading"; }};
    if (command_.follows) command_.runtime.on_publish = print_partial_result;
    runtime_.emplace(command_.runtime);
    return runtime_->load(
        command_.app, {.on_firing = [this](const Result& ended) { printer_.add_firing(ended); }});
  }

  /// Returns false unless the app has sources, and the command names no input or entry.
  bool read_sources() {
    if (!command_.inputs.empty() || !command_.call.entry.empty()) return false;
    const auto print = [this](const Result& result) {
      Printer::Ticket ticket;
      for (const Object& reply : result.replies()) ticket.size += reply.size();
      printer_.admit(ticket);
      printer_.add(ticket, result);
    };
    // Firings are printed as they come, once it is sure that no call's result goes before them.
    const auto wait_for_output = [this] {
      printer_.stop_holding();
      printer_.admit({});
      printer_.give_back(1, 0);
      return false;
    };
    try {
      return app_.read_sources({.follow = command_.follows,
                                .params = command_.call.params,
                                .timeout = command_.call.timeout,
                                .on_result = print,
                                .should_stop = wait_for_output});
    } catch (const Error& error) {
      printer_.admit({});
      printer_.fail({}, error.what());
      return true;
    }
  }

  void call_once() {
    command_.call.on_result = [this](const Result& result) { printer_.add({}, result); };
    printer_.admit({});
    app_.call(command_.inputs, command_.call);
  }

  void call_for_each_line() {
    LineSplitter lines{limits::line_size, [this](const Line& line) { call_for(line); }};
    decode_text(STDIN_FILENO, name_of_descriptor(STDIN_FILENO), lines);
    lines.finish();
  }

  void call_for(const Line& line) {
    const Printer::Ticket ticket{line.number, line.text.size()};
    printer_.admit(ticket);
    if (line.too_long) {
      return printer_.fail(ticket, "it is longer than the limit of " +
                                       format_size(limits::line_size) + "; use --input for it");
    }
    command_.call.on_result = [this, ticket](const Result& ended) { printer_.add(ticket, ended); };
    try {
      app_.call(Input::view(line.text), command_.call);
    } catch (const UsageError&) {
      throw;  // It would be the same for every line.
    } catch (const Error& error) {
      printer_.fail(ticket, error.what());
    }
  }

  Status status() {
    const std::lock_guard lock{runtime_mutex_};
    return runtime_ ? runtime_->status() : Status{};
  }

  /// From another thread: ends all requests, and then the runtime, which completes its trace.
  void abandon() {
    app_.drain(Duration::zero());
    const std::lock_guard lock{runtime_mutex_};
    runtime_.reset();
  }

  RunCommand command_;
  Printer printer_;           ///< Outlives the runtime, whose handlers use it.
  std::mutex runtime_mutex_;  ///< Guards `runtime_` once the app is loaded.
  std::optional<Runtime> runtime_;
  App app_;
};

}  // namespace

ExitStatus execute(RunCommand command) {
  exit_early_on_signals();
  return Run{std::move(command)}.finish();
}

}  // namespace sakia::impl
