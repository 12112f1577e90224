#include "cli/console.hpp"

#include <sakia/error.hpp>
#include "core/file.hpp"
#include "core/text.hpp"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string>
#include <utility>

namespace sakia::impl {
namespace {

bool output_is_out_of_sight() {
  struct stat status {};
  if (::fstat(STDOUT_FILENO, &status) != 0) return false;
  return S_ISREG(status.st_mode) || (S_ISCHR(status.st_mode) && ::isatty(STDOUT_FILENO) == 0);
}

/// A line that wraps could not be erased.
std::size_t usable_columns() {
  winsize size{};
  const bool known = ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return (known ? size.ws_col : 80) - 1;
}

}  // namespace

std::string harmless(std::string_view text) {
  std::string shown;
  for (;;) {
    const std::size_t end = text.find_first_of("\n\t");
    shown += one_line(text.substr(0, end));
    if (end == std::string_view::npos) return shown;
    shown += text[end];
    text.remove_prefix(end + 1);
  }
}

void Console::print(std::string_view text) {
  yield_to_output();
  write_all(STDOUT_FILENO, text, "to standard output");
}

void Console::yield_to_output() {
  const std::lock_guard lock{mutex_};
  if (std::exchange(output_began_, true) || output_is_out_of_sight()) return;
  progress_ended_ = true;
  draw("");
}

void Console::report(std::string_view message) {
  const std::lock_guard lock{mutex_};
  draw("sakia: " + harmless(message) + (message.ends_with('\n') ? "" : "\n"));
}

void Console::show_progress(std::string_view line) {
  const std::lock_guard lock{mutex_};
  // A job in the background leaves the terminal to the one in front.
  const pid_t in_front = ::tcgetpgrp(STDERR_FILENO);
  if (progress_ended_ || (in_front > 0 && in_front != ::getpgrp())) return;
  draw(head(line, usable_columns()));
  shows_progress_ = !line.empty();
}

void Console::mute() {
  const std::lock_guard lock{mutex_};
  draw("");
  silent_ = true;
}

void Console::draw(std::string_view text) {
  if (silent_) return;
  const std::string erase = std::exchange(shows_progress_, false) ? "\r\033[K" : "";
  try {
    write_all(STDERR_FILENO, erase + std::string{text}, "to standard error");
  } catch (const Error&) {
    silent_ = true;  // There is nowhere left to say it.
  }
}

std::string describe_reset(std::string_view function, std::uint64_t attempt) {
  return "reset: what attempt " + std::to_string(attempt) + " of " + quote(function) +
         " has published does not count";
}

Console& console() {
  static Console instance;
  return instance;
}

}  // namespace sakia::impl
