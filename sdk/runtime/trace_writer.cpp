#include "sdk/runtime/trace_writer.hpp"

#include <sakia/error.hpp>
#include "core/log.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

namespace sakia::impl {
namespace {

/// A JSON string that reads as `printable(text)`, which has no control bytes and is valid UTF-8.
std::string json(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted += '"';
}

/// Perfetto keeps thread 0 for the idle task.
std::uint64_t track_of(ExecutorId executor) { return static_cast<std::uint64_t>(executor) + 1; }

double microseconds(Duration duration) {
  return std::chrono::duration<double, std::micro>{std::max(duration, Duration::zero())}.count();
}

std::string cannot_write(const std::filesystem::path& path) {
  const std::string cause = std::generic_category().message(errno);
  return "cannot write the trace " + quote(path.string()) + ": " + cause;
}

}  // namespace

TraceWriter::TraceWriter(std::filesystem::path path, Time origin, std::uint64_t size_limit)
    : path_{std::move(path)},
      file_{path_, std::ios::app},
      origin_{origin},
      size_limit_{size_limit} {
  if (!file_) throw UsageError{cannot_write(path_)};
  is_older_ = file_.tellp() > 0;
  path_ = std::filesystem::absolute(path_);
}

TraceWriter::~TraceWriter() {
  if (!is_older_) finish();
}

bool TraceWriter::finish() {
  begin();
  if (file_.is_open()) close();
  return !file_.fail();
}

void TraceWriter::begin() {
  std::call_once(begun_, [this] {
    std::error_code error;
    if (std::exchange(is_older_, false)) std::filesystem::resize_file(path_, 0, error);
    if (error) file_.setstate(std::ios::failbit);
    // The array form, which Perfetto also opens if a crash has left it without its end.
    file_ << '[';
  });
}

void TraceWriter::write(const Span& span) {
  begin();
  if (!file_.is_open()) return;
  const double start = microseconds(span.start - origin_);
  if (size_ >= size_limit_) {
    const std::string note = "the trace ends here, at its limit of " + format_size(size_limit_);
    add(fmt::format(R"({{"ph":"i","s":"g","name":{},"ts":{:.3f}}})", json(note), start));
    log(LogLevel::warn, note + "; trace a shorter run to see all of it");
    close();
    return;
  }

  const std::size_t process = introduce(span);
  // Perfetto colours and searches by name, so retries and failures stand out.
  std::string name{span.function};
  if (span.attempt > 1) name += fmt::format(" (attempt {})", span.attempt);
  if (!span.error.empty()) name += " (failed)";
  add(fmt::format(R"({{"ph":"X","name":{},"pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},)"
                  R"("args":{{"request":"{}","attempt":{}{}{}}}}})",
                  json(name), process, track_of(span.executor), start,
                  microseconds(span.end - span.start), to_string(span.request), span.attempt,
                  span.parent == RequestId{} ? "" : R"(,"parent":)" + json(to_string(span.parent)),
                  span.error.empty() ? "" : R"(,"error":)" + json(span.error)));
  if (!file_) close();
}

std::size_t TraceWriter::introduce(const Span& span) {
  const auto name = [&](const char* what, std::size_t id, std::string_view text) {
    add(fmt::format(R"({{"ph":"M","name":"{}","pid":{},"tid":{},"args":{{"name":{}}}}})", what, id,
                    track_of(span.executor), json(text)));
  };
  auto found = processes_.find(span.app);
  if (found == processes_.end()) {
    found = processes_.emplace(span.app, Process{.id = processes_.size() + 1}).first;
    name("process_name", found->second.id, span.app);
  }
  Process& process = found->second;
  if (process.threads.insert(span.executor).second) {
    name("thread_name", process.id, "executor");
  }
  return process.id;
}

void TraceWriter::add(std::string_view event) {
  const std::string_view separator = size_ == 0 ? "\n" : ",\n";
  file_ << separator << event;
  size_ += separator.size() + event.size();
}

void TraceWriter::close() {
  file_ << "\n]\n";
  file_.close();
  if (!file_) log(LogLevel::error, cannot_write(path_));
}

}  // namespace sakia::impl
