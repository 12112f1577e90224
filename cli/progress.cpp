#include "cli/progress.hpp"

#include <sakia/error.hpp>
#include "cli/console.hpp"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <system_error>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

bool can_redraw() {
  const char* type = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) != 0 && (type == nullptr || std::string_view{type} != "dumb");
}

void keep_drawing(const std::stop_token& stop, const std::function<std::string()>& describe) {
  const auto start = std::chrono::steady_clock::now();
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any alarm;
  const auto stopped = [&] { return stop.stop_requested(); };
  try {
    for (auto pause = 1000ms; !alarm.wait_for(lock, stop, pause, stopped); pause = 250ms) {
      const auto seconds = (std::chrono::steady_clock::now() - start) / 1s;
      console().show_progress(std::to_string(seconds) + "s: " + describe());
    }
  } catch (const Error&) {
    // What it describes has gone.
  }
  console().show_progress("");
}

}  // namespace

Progress::Progress(std::function<std::string()> describe) {
  try {
    if (can_redraw()) thread_ = std::jthread{keep_drawing, std::move(describe)};
  } catch (const std::system_error&) {
    // With no thread to spare, the work goes on unseen, or says itself what it lacks.
  }
}

}  // namespace sakia::impl
