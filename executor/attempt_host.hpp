#pragma once

#include <sakia/abi.h>
#include "executor/attempt.hpp"

#include <cstddef>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

namespace sakia::impl {

/// The `sakia_host` of one attempt at a time: it makes the function's calls under the executor's
/// lock, and keeps why they or the function have failed. It lasts as long as the process.
class AttemptHost {
 public:
  /// `slot` is its number in the executor. Throws `Error`.
  AttemptHost(std::size_t slot, std::mutex& mutex, const Attempt::Surroundings& surroundings)
      : slot_{slot}, mutex_{mutex}, attempt_{surroundings, slot == 0} {}

  [[nodiscard]] std::size_t slot() const { return slot_; }
  [[nodiscard]] Ticket ticket() const { return attempt_.ticket(); }
  [[nodiscard]] FunctionIndex function() const { return attempt_.function(); }
  /// Only with the executor's lock.
  Attempt& attempt() { return attempt_; }

  /// With the lock: what the function is given, until it ends. Null if it has failed already.
  const sakia_attempt* begin();
  /// Commits or fails, with the lock. Returns true if it has become the next function's attempt.
  bool end(sakia_status status, const wire::Ending& times);

  /// The file behind bytes that the attempt was given, for a mapping of its own. Throws `Error`.
  std::optional<SegmentCache::Place> open_file(const char* bytes);

  /// In a child that a function has forked.
  void refuse_calls();
  /// Ends such a child, whose function has ended with that status.
  [[noreturn]] void end_child(sakia_status status) const;

 private:
  static const sakia_calls calls;

  static AttemptHost& of(sakia_host* host) { return *reinterpret_cast<AttemptHost*>(host); }

  /// Makes one of the function's calls. `call` may return whether it found something.
  template <class Call>
  static sakia_status guarded(sakia_host* host, Call call) noexcept;
  /// The same, with the lock.
  template <class Call>
  sakia_status make(Call call) noexcept;
  static sakia_status send(sakia_host* host, sakia_bytes bucket, const sakia_object* object,
                           int persist, std::int64_t delay);
  template <auto Find>
  static sakia_status look_up(sakia_host* host, sakia_bytes bucket, sakia_bytes key,
                              sakia_object* found);
  std::string_view text(sakia_text which);

  const std::size_t slot_;
  std::mutex& mutex_;
  Attempt attempt_;
  sakia_attempt given_{};
  std::optional<std::string> refusal_;  ///< Why a call failed; catching that does not undo it.
  std::string cause_;                   ///< Why the function says that it failed.
};

}  // namespace sakia::impl
