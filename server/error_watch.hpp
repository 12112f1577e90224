// Decides whether a new version fails more often than the one before it. No clock or thread.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace sakia::impl {

struct Tally {
  /// Counts are halved when the calls reach this, so that the latest weigh most.
  static constexpr std::uint64_t memory = 1000;

  /// Returns whether it has halved.
  bool count(bool has_failed);
  void halve();
  /// Wilson's bounds on the rate of failure: 0 and 1 while there are no calls.
  [[nodiscard]] double least_rate() const;
  [[nodiscard]] double most_rate() const;

  std::uint64_t calls = 0;
  std::uint64_t failures = 0;
};

/// How a version's latest requests ended, by their entries.
using Tallies = std::map<std::string, Tally, std::less<>>;

Tally& tally_of(Tallies& tallies, std::string_view entry);

/// Each entry is compared with itself, so callers who turn to one that always failed change
/// nothing. An entry that the old version lacks is compared with all of that version's together.
class ErrorWatch {
 public:
  /// Fewer are put down to callers' bad input, however few calls there were.
  static constexpr std::uint64_t least_failures = 20;
  /// From the most that the old rate can be to the least that the new one can.
  static constexpr double least_rise = 0.05;

  /// For a version that has taken over: `old` is how the other did until then.
  static ErrorWatch after(Tallies old) { return ErrorWatch{std::move(old), false}; }
  /// For one that shares the traffic. Only the entries of `old` matter, and its counts start anew
  /// and cover the same time as the new one's. So what fails in both at once is no rise.
  static ErrorWatch beside(Tallies old);

  void count_old(std::string_view entry, bool has_failed);
  /// Says why, if the new version should go.
  std::optional<std::string> count_new(std::string_view entry, bool has_failed);

 private:
  ErrorWatch(Tallies old, bool is_beside) : old_{std::move(old)}, is_beside_{is_beside} {}

  [[nodiscard]] Tally old_tally(std::string_view entry) const;

  Tallies old_;
  Tallies new_;
  bool is_beside_;
};

}  // namespace sakia::impl
