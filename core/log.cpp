#include "core/log.hpp"

#include "core/text.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <cstdlib>
#include <memory>

namespace sakia::impl {
namespace {

spdlog::logger* make_logger() {
  auto logger =
      std::make_unique<spdlog::logger>("sakia", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_pattern("%T.%e %n %l: %v");
  logger->set_level(spdlog::level::warn);
  const char* setting = std::getenv("SAKIA_LOG");  // NOLINT(concurrency-mt-unsafe): only read
  const std::string name = setting == nullptr ? "" : setting;
  const auto level = spdlog::level::from_str(name);  // Gives `off` for a name that it lacks.
  if (level != spdlog::level::off || name == "off") {
    logger->set_level(level);
  } else if (!name.empty()) {
    logger->log(spdlog::level::warn,
                "SAKIA_LOG is " + quote(name) + "; set it to debug, info, warn, error or off");
  }
  return logger.release();
}

}  // namespace

void log(LogLevel level, std::string_view message) {
  // Never destroyed, since a runtime with static storage may log as the program ends.
  static spdlog::logger* const logger = make_logger();
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                              spdlog::level::err};
  logger->log(levels.at(static_cast<std::size_t>(level)),
              spdlog::string_view_t{message.data(), message.size()});
}

}  // namespace sakia::impl
