#include "executor/native_driver.hpp"

#include <sakia/object.hpp>
#include "executor/processes.hpp"

#include <cstdio>
#include <utility>

namespace sakia::impl {

void NativeDriver::run(const Setup& setup, const Code& code, ChannelFds fds) {
  try {
    // Never destroyed, since other threads use it until the process is gone.
    static NativeDriver& driver = *new NativeDriver{setup, code, std::move(fds)};
    for (;;) {
      const auto [begun, cancelled] = driver.await_message();
      if (cancelled != nullptr && code.is_async(cancelled->function())) {
        code.interpreter()->cancel(cancelled->slot());
      }
      while (begun != nullptr && driver.run_attempt(*begun)) {
      }
    }
  } catch (const std::exception& error) {
    abandon_executor(error);
  }
}

NativeDriver::NativeDriver(const Setup& setup, const Code& code, ChannelFds fds)
    : setup_{setup}, code_{code}, executor_{setup, std::move(fds), code.async_functions()} {
  executor_.allow_forks();
  if (code.interpreter() != nullptr) code.interpreter()->attach(executor_);
}

Executor::Received NativeDriver::await_message() {
  Interpreter* const interpreter = code_.interpreter();
  const bool has_loop = interpreter != nullptr && interpreter->has_loop();
  std::optional<Executor::Received> received;
  for (;;) {
    code_.while_idle([&] {
      try {
        if (!has_loop) executor_.await_work();
        if (!has_loop || executor_.has_work()) received = executor_.receive();
      } catch (const std::exception& error) {
        abandon_executor(error);
      }
    });
    if (received) return *received;
    interpreter->run_loop();
  }
}

bool NativeDriver::run_attempt(AttemptHost& host) {
  const sakia_attempt* attempt = executor_.begin(host);
  if (attempt == nullptr) return end(host, {SAKIA_FATAL});
  const FunctionIndex function = host.function();
  if (code_.is_async(function)) return run_on_loop(host, *attempt);
  if (executor_.limit_of(function) == 1) return end(host, code_.run(function, *attempt, 0));
  run_on_thread(host, *attempt);
  return false;
}

bool NativeDriver::run_on_loop(AttemptHost& host, const sakia_attempt& attempt) {
  starting_ = &host;
  code_.start(host.function(), attempt, host.slot(), host.ticket(),
              [this, &host](Code::Outcome outcome) {
                if (starting_ == &host) {
                  early_outcome_ = outcome;
                } else {
                  end(host, outcome);
                }
              });
  starting_ = nullptr;
  if (const auto outcome = std::exchange(early_outcome_, std::nullopt)) return end(host, *outcome);
  executor_.suspend(host);
  return false;
}

void NativeDriver::run_on_thread(AttemptHost& host, const sakia_attempt& attempt) {
  if (!threads_) {
    threads_.emplace();
    if (setup_.logs_output) executor_.output().take_standard_streams();
  }
  executor_.suspend(host);
  try {
    threads_->run([this, &host, &attempt] {
      AttemptOutput::print_as(host.ticket());
      const Code::Outcome outcome = code_.run(host.function(), attempt, host.ticket());
      AttemptOutput::print_as(0);
      end(host, outcome);
    });
  } catch (const Error& error) {
    attempt.calls->explain(attempt.host, detail::to_abi(error.what()));
    end(host, {SAKIA_FAILED});
  }
}

bool NativeDriver::end(AttemptHost& host, Code::Outcome outcome) noexcept {
  try {
    if (is_forked_child()) host.end_child(outcome.status);
    // Only then can the initialiser have left a file open, which a kill would not flush.
    if (!setup_.forks_executors) std::fflush(nullptr);
    return executor_.end(host, outcome.status, outcome.has_kept_views);
  } catch (const std::exception& error) {
    abandon_executor(error);
  }
}

}  // namespace sakia::impl
