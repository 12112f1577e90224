// Decides whether a new version fails more often than the one before it. No clock or thread.
#pragma once

#include "core/tally.hpp"

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace sakia::impl {

/// How a version's latest requests ended, by their entries.
using Tallies = std::map<std::string, Tally, std::less<>>;

Tally& tally_of(Tallies& tallies, std::string_view entry);

/// What a request's end proves about its version. Anybody can send a route input that no version
/// handles, so a visitor's failure counts only where the old version does better.
struct FailureAttribution {
  enum class Kind : std::uint8_t {
    direct,      ///< It is a caller's, who has the token.
    none,        ///< The old version could not have served it either.
    replayable,  ///< If it fails, a `replay` follows and counts in its place.
    replay,      ///< It repeats, on the old version, a request that failed in the new one.
    unmatched,   ///< The old version ran no such function. It counts until one succeeds.
    suspicion,   ///< It must not run twice. Many failures start a trial.
    trial,       ///< A coin has picked its version.
  };

  Kind kind = Kind::direct;
  /// Of the new version: for `replay`, the function that failed, and for `suspicion` and `trial`,
  /// that of the edge request's route.
  std::string entry{};
  bool is_read =
      false;  ///< The edge request's method is safe, as GET is. Reads have trials of their own.
};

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
  /// As those two, for any kind of request.
  std::optional<std::string> count(bool is_new, std::string_view entry,
                                   const FailureAttribution& attribution, bool has_failed);

  /// Whether a coin should pick the version of such edge requests, so that both get the same
  /// inputs.
  [[nodiscard]] bool is_on_trial(const std::string& entry, bool is_read) const;

  /// Other nodes report only numbers, which prove nothing about visitors' requests.
  void count_distant_failures(std::uint64_t count) { distant_failures_ += count; }
  /// Whether the coordinator should serve all edge requests itself, so that it can check their
  /// failures.
  [[nodiscard]] bool needs_all_edge_requests() const { return distant_failures_ >= least_failures; }

 private:
  ErrorWatch(Tallies old, bool is_beside) : old_{std::move(old)}, is_beside_{is_beside} {}

  struct Trial {
    bool is_open = false;
    Tally of_new;  ///< Before it opens, of all such edge requests.
    Tally of_old;
  };

  [[nodiscard]] Tally old_tally(std::string_view entry) const;
  void count_suspicion(const FailureAttribution& attribution, bool has_failed);
  std::optional<std::string> count_trial(bool is_new, const FailureAttribution& attribution,
                                         bool has_failed);

  Tallies old_;
  Tallies new_;
  std::map<std::pair<std::string, bool>, Trial> trials_;  ///< By `entry` and `is_read`.
  std::uint64_t distant_failures_ = 0;
  bool is_beside_;
};

}  // namespace sakia::impl
