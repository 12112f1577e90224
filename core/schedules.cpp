#include "core/schedules.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <string_view>
#include <system_error>

namespace sakia::impl {

// Abseil would read any path that it is given, and loading it would slow each start of the command.
// So the name is checked here, against the folder that Abseil uses.
void check_zone(const std::string& name) {
  if (name == "UTC") return;
  const auto is_capital = [](char c) { return c >= 'A' && c <= 'Z'; };
  const auto is_allowed = [&](char c) {
    return is_capital(c) || (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') ||
           std::string_view{"/_+-"}.find(c) != std::string_view::npos;
  };
  const char* given = std::getenv("TZDIR");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  const std::filesystem::path folder =
      given != nullptr && *given != '\0' ? given : "/usr/share/zoneinfo";
  std::error_code ignored;
  // The folder's other files, such as "localtime", start with a small letter.
  if (!name.empty() && is_capital(name.front()) && std::ranges::all_of(name, is_allowed) &&
      std::filesystem::is_regular_file(folder / name, ignored)) {
    return;
  }
  throw UsageError{quote(name) + " is no time zone in " + folder.string() +
                   (std::filesystem::is_directory(folder, ignored)
                        ? R"(; write a name such as "Europe/Paris" or "UTC")"
                        : "; install the package tzdata")};
}

std::string schedule_key(const ScheduleSpec& schedule) {
  const std::string times = schedule.every ? std::to_string(schedule.every->count())
                                           : schedule.zone + '\0' + *schedule.cron;
  return schedule.run + '\0' + times;
}

}  // namespace sakia::impl
