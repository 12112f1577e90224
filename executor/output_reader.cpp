#include "executor/output_reader.hpp"

#include "core/limits.hpp"
#include "executor/attempt_output.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

namespace sakia::impl {
namespace {

/// Small, since what a dead process has left in it is logged at once.
constexpr int pipe_size = 16 * limits::kib;

/// A little more than fits, also after a tag, so that the log sees that it must cut.
constexpr std::size_t most_line_size = limits::log_message_size + 64;

constexpr int periods_per_second = 100;
constexpr Duration period = Duration{std::chrono::seconds{1}} / periods_per_second;
constexpr std::ptrdiff_t period_allowance = limits::printed_bytes_per_second / periods_per_second;
/// What a short line counts as.
constexpr std::size_t least_cost =
    limits::printed_bytes_per_second / limits::printed_lines_per_second;

}  // namespace

OutputReader::OutputReader(SecretsPtr secrets, ContextOf context_of)
    : secrets_{std::move(secrets)}, context_of_{std::move(context_of)} {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  read_end_ = Fd{ends[0]};
  write_end_ = Fd{ends[1]};
  ::fcntl(fd(), F_SETFL, O_NONBLOCK);
  ::fcntl(fd(), F_SETPIPE_SZ, pipe_size);
}

bool OutputReader::read() {
  if (!unlogged_.empty()) return true;
  buffer_.resize(pipe_size);
  const ssize_t size = ::read(fd(), buffer_.data(), buffer_.size());
  is_closed_ = size == 0;
  if (size > 0) unlogged_ = {buffer_.data(), static_cast<std::size_t>(size)};
  return size > 0;
}

void OutputReader::log_lines(const LogContext& context) {
  if (const Duration now = uptime(); now >= period_end_) {
    period_end_ = now + period;
    allowance_ = std::min<std::ptrdiff_t>(allowance_, 0) + period_allowance;
  }
  while (!unlogged_.empty() && allowance_ > 0) {
    const std::string_view text = unlogged_.substr(0, unlogged_.find('\n'));
    const bool ends_line = text.size() < unlogged_.size();
    const std::size_t size = text.size() + (ends_line ? 1 : 0);
    line_ += text.substr(0, most_line_size - line_.size());
    unlogged_.remove_prefix(size);
    to_mark_ -= std::min(to_mark_, size);
    allowance_ -= static_cast<std::ptrdiff_t>(ends_line ? std::max(size, least_cost) : size);
    if (ends_line) end_line(context);
  }
}

void OutputReader::end_line(const LogContext& context) {
  if (line_.ends_with('\r')) line_.pop_back();
  const auto add = [this](std::string_view text, const LogContext& whose) {
    if (!text.empty()) log(LogLevel::info, redact(secrets_, text), whose);
  };
  std::string_view rest = line_;
  // It may follow a line that some other writer has not ended.
  if (const std::size_t tag = rest.find(line_tag_start); context_of_ && tag != rest.npos) {
    Ticket ticket = 0;
    const char* const last = rest.data() + rest.size();
    const auto [end, error] =
        std::from_chars(rest.data() + tag + line_tag_start.size(), last, ticket);
    if (error == std::errc{} && end != last && *end == line_tag_end) {
      add({end + 1, last}, context_of_(ticket));
      rest = rest.substr(0, tag);
    }
  }
  add(rest, context);
  line_.clear();
}

void OutputReader::mark() {
  int in_pipe = 0;
  ::ioctl(fd(), FIONREAD, &in_pipe);
  to_mark_ = unlogged_.size() + static_cast<std::size_t>(in_pipe);
}

bool OutputReader::log_to_mark(const LogContext& context) {
  while (to_mark_ > 0 && read()) {
    log_lines(context);
    if (to_mark_ > 0 && allowance_ <= 0) return false;
  }
  end_line(context);
  return true;
}

void OutputReader::log_rest(const LogContext& context) {
  mark();
  period_end_ = Duration::max();
  allowance_ = std::numeric_limits<std::ptrdiff_t>::max();
  log_to_mark(context);
  period_end_ = {};
}

}  // namespace sakia::impl
