#include "server/cluster/claim_tasks.hpp"

#include "core/log.hpp"
#include "core/text.hpp"

#include <chrono>

namespace sakia::impl {

void ClaimTasks::start(const std::string& app, const char* verb, Async<> coroutine) {
  strand_.spawn(run(app, verb, std::move(coroutine)));
}

Async<> ClaimTasks::run(std::string app, const char* verb, Async<> coroutine) {
  ++open_;
  try {
    co_await coroutine;
  } catch (const std::exception& error) {
    const std::string text =
        std::string{"cannot "} + verb + " the app " + quote(app) + ": " + error.what();
    on_failed_(app, text);
    if (!is_stopping_ && std::exchange(troubles_[app], text) != text) {
      log(LogLevel::warn, text, {app});
    }
  }
  --open_;
  directory_.on_change();
}

Async<> ClaimTasks::until_idle() {
  while (open_ > 0) co_await strand_.sleep(std::chrono::milliseconds{1});
}

}  // namespace sakia::impl
