#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

namespace sakia::impl {

/// `text` with no control characters but line breaks and tabs: others are escaped.
std::string harmless(std::string_view text);

/// Says that what an attempt has published does not count.
std::string describe_reset(std::string_view function, std::uint64_t attempt);

/// Shares the terminal between output, messages and one line of progress. Thread-safe.
class Console {
 public:
  /// Writes to standard output. Throws `Error`.
  void print(std::string_view text);

  /// Call it before writing to standard output in another way. Progress then ends for good, unless
  /// the output is a file, since it would draw over what a terminal or a pager shows.
  void yield_to_output();

  /// Writes "sakia: `message`" to standard error, made `harmless`.
  void report(std::string_view message);

  /// Replaces the line of progress; "" removes it. Standard error must be a terminal.
  void show_progress(std::string_view line);

  /// Writes nothing more to standard error.
  void mute();

 private:
  void draw(std::string_view text);

  std::mutex mutex_;
  bool shows_progress_ = false;
  bool output_began_ = false;
  bool progress_ended_ = false;
  bool silent_ = false;
};

/// The process's own.
Console& console();

}  // namespace sakia::impl
