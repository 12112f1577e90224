#pragma once

#include <sakia/time.hpp>
#include "actors/node.hpp"
#include "core/ids.hpp"
#include "core/limits.hpp"

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Streams spans to a file in Chrome's trace format, with each app as a process and each executor
/// as a thread. Not thread-safe.
class TraceWriter {
 public:
  /// Times count from `origin`. Once the file has `size_limit` bytes it gets a last event that says
  /// so. Throws `UsageError` if it cannot be opened. What the file holds stays until `begin`.
  TraceWriter(std::filesystem::path path, Time origin,
              std::uint64_t size_limit = limits::trace_size);
  /// Completes the file.
  ~TraceWriter();

  /// Empties the file, once. The first `write` does so too, and may be on another thread.
  void begin();

  /// Logs a failure to write, and does not throw it.
  void write(const Span& span);
  /// Completes the file early, and says whether all of it was written.
  bool finish();

 private:
  struct Process {
    std::size_t id = 0;
    std::set<ExecutorId> threads;
  };

  /// Names the span's app and executor on first sight. Returns the app's process ID.
  std::size_t introduce(const Span& span);
  void add(std::string_view event);
  void close();

  std::filesystem::path path_;
  std::ofstream file_;
  std::once_flag begun_;
  bool is_older_ = false;  ///< The file still has what it had before.
  Time origin_;
  std::uint64_t size_limit_;
  std::uint64_t size_ = 0;
  std::map<std::string, Process, std::less<>> processes_;
};

}  // namespace sakia::impl
