#pragma once

#include "executor/channel.hpp"

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

namespace sakia::impl {

/// A tagged line is these two around a ticket in decimal, and then the text.
inline constexpr std::string_view line_tag_start = "\x1esakia:";
inline constexpr char line_tag_end = '\x1f';

/// Writes what attempts print side by side to standard output, in whole lines that are tagged with
/// their tickets. So the node logs each line under the right request. Thread-safe.
class AttemptOutput {
 public:
  /// A `ticket` of 0 is for code that belongs to no attempt.
  void print(Ticket ticket, std::string_view text);
  /// Writes the attempt's last line, if that lacks its end.
  void finish(Ticket ticket) {
    if (has_unfinished_.load(std::memory_order_relaxed)) end_line(ticket);
  }

  /// From now on, what a thread prints through C's and C++'s standard streams goes through `print`,
  /// if it has called `print_as`. This must then last as long as the process.
  void take_standard_streams();
  static void print_as(Ticket ticket);

 private:
  void end_line(Ticket ticket);

  std::mutex mutex_;
  std::map<Ticket, std::string> unfinished_;
  std::atomic<bool> has_unfinished_{false};
};

}  // namespace sakia::impl
