#include "core/log.hpp"

#include "core/text.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <mutex>

namespace sakia::impl {
namespace {

spdlog::level::level_enum to_spdlog(LogLevel level) {
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                              spdlog::level::err};
  return levels.at(static_cast<std::size_t>(level));
}

struct Log {
  Log() {
    console.set_pattern("%T.%e %n %l: %v");
    const char* setting = std::getenv("SAKIA_LOG");  // NOLINT(concurrency-mt-unsafe): only read
    const std::string name = setting == nullptr ? "" : setting;
    const auto level = spdlog::level::from_str(name);  // Gives `off` for a name that it lacks.
    if (level != spdlog::level::off || name == "off") {
      chosen = level;
    } else if (!name.empty()) {
      console.log(spdlog::level::warn,
                  "SAKIA_LOG is " + quote(name) + "; set it to debug, info, warn, error or off");
    }
    console.set_level(chosen.value_or(spdlog::level::warn));
  }

  /// Its level counts for the taker too.
  spdlog::logger console{"sakia", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  std::optional<spdlog::level::level_enum> chosen;
  std::mutex mutex;  ///< Guards `taker`, and is held while it is called.
  LogTaker* taker = nullptr;
};

Log& the_log() {
  // Never destroyed, since a runtime with static storage may log as the program ends.
  static Log* const log = std::make_unique<Log>().release();
  return *log;
}

}  // namespace

std::string_view to_string(LogLevel level) {
  constexpr std::array names{"debug", "info", "warn", "error"};
  return names.at(static_cast<std::size_t>(level));
}

void log(LogLevel level, std::string_view message, const LogContext& context) {
  Log& log = the_log();
  if (!log.console.should_log(to_spdlog(level))) return;
  if (const std::scoped_lock lock{log.mutex}; log.taker != nullptr) {
    log.taker->take(level, message, context);
    return;
  }
  log.console.log(to_spdlog(level), spdlog::string_view_t{message.data(), message.size()});
}

void log_and_exit(std::string_view message) {
  log(LogLevel::error, message);
  const std::scoped_lock lock{the_log().mutex};
  if (the_log().taker != nullptr) the_log().taker->close();
  std::_Exit(EXIT_FAILURE);
}

void divert_log(LogTaker* taker, LogLevel least) {
  Log& log = the_log();
  const std::scoped_lock lock{log.mutex};
  log.taker = taker;
  log.console.set_level(log.chosen.value_or(to_spdlog(least)));
}

}  // namespace sakia::impl
