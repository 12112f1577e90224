#include "executor/attempt_output.hpp"

#include "core/limits.hpp"
#include "executor/processes.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <ext/stdio_sync_filebuf.h>
#include <iostream>

namespace sakia::impl {
namespace {

thread_local Ticket printing_ticket = 0;

/// A log that is closed must not fail a function.
void write_output(std::string_view text) {
  while (!text.empty()) {
    const ssize_t size = ::write(STDOUT_FILENO, text.data(), text.size());
    if (size >= 0) {
      text.remove_prefix(size);
    } else if (errno == EAGAIN) {
      pollfd room{STDOUT_FILENO, POLLOUT, 0};
      ::poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return;
    }
  }
}

void write_line(Ticket ticket, std::string_view line) {
  write_output(std::string{line_tag_start} + std::to_string(ticket) + line_tag_end +
               std::string{line} + '\n');
}

ssize_t write_from_stream(void* output, const char* bytes, std::size_t size) {
  if (printing_ticket == 0) {
    write_output({bytes, size});
  } else {
    static_cast<AttemptOutput*>(output)->print(printing_ticket, {bytes, size});
  }
  return static_cast<ssize_t>(size);
}

}  // namespace

void AttemptOutput::print(Ticket ticket, std::string_view text) {
  if (is_forked_child()) return write_output(text);  // Another thread may have had the lock.
  const std::lock_guard lock{mutex_};
  while (!text.empty()) {
    std::string& line = unfinished_[ticket];
    const std::size_t end = text.find('\n');
    // A little more than fits, so that the log sees that it must cut.
    line += text.substr(0, end).substr(0, limits::log_message_size + 2 - line.size());
    text.remove_prefix(end == std::string_view::npos ? text.size() : end + 1);
    if (end == std::string_view::npos) break;
    write_line(ticket, line);
    unfinished_.erase(ticket);
  }
  has_unfinished_ = !unfinished_.empty();
}

void AttemptOutput::end_line(Ticket ticket) {
  const std::lock_guard lock{mutex_};
  if (const auto line = unfinished_.extract(ticket)) write_line(ticket, line.mapped());
  has_unfinished_ = !unfinished_.empty();
}

void AttemptOutput::take_standard_streams() {
  const auto replace = [this](std::FILE*& stream, int descriptor) {
    std::FILE* own = ::fopencookie(this, "w", {nullptr, write_from_stream, nullptr, nullptr});
    if (own == nullptr) return;
    std::setvbuf(own, nullptr, _IONBF, 0);
    own->_fileno = descriptor;  // For code that writes to `fileno(stdout)`.
    stream = own;
  };
  replace(stdout, STDOUT_FILENO);
  replace(stderr, STDERR_FILENO);
  // Never destroyed, since `exit` flushes the streams.
  auto* const buffer = new __gnu_cxx::stdio_sync_filebuf<char>{stdout};
  for (std::ostream* stream : {&std::cout, &std::cerr, &std::clog}) stream->rdbuf(buffer);
}

void AttemptOutput::print_as(Ticket ticket) { printing_ticket = ticket; }

}  // namespace sakia::impl
