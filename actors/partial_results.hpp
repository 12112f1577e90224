#pragma once

#include "actors/node_options.hpp"

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

namespace sakia::impl {

/// Follows the attempts that have published, and says when what one has published does not count:
/// it has failed, has lost to a hedged attempt, or its work is done again. It has no clock.
class PartialResults {
 public:
  /// Hears what an attempt of the span's invocation has published or, with no bytes, of its reset.
  using Emit = std::function<void(std::uint32_t attempt, std::optional<std::string_view> bytes)>;

  /// Past so many invocations, it forgets the oldest.
  static constexpr std::size_t most_invocations = 100'000;

  /// For each publication, and each end of an attempt whose request may have published.
  void on(const Span& span, const Emit& emit);

 private:
  struct Writer {
    enum class State {
      running,
      returned,
      lost,  ///< It has been reset but may go on, and its next words are dropped.
      gone,
    };

    NodeId node{};
    std::uint64_t remote_task = 0;
    ExecutorId executor{};
    std::uint32_t attempt = 0;
    Time first_published_at{};
    State state = State::running;
    Time ended_at{};
  };
  using Writers = std::vector<Writer>;
  using Key = std::tuple<RequestId, std::uint64_t, std::uint64_t>;

  /// Whether one order to run the invocation led to both, as with retries and hedged attempts.
  static bool is_of_same_run(const Writer& writer, const Span& span);
  static bool is_own(const Writer& writer, const Span& span);
  static void on_published(Writers& writers, const Span& span, const Emit& emit);
  static void on_ended(Writers& writers, const Span& span, const Emit& emit);

  std::map<Key, Writers> invocations_;
  std::deque<Key> oldest_first_;
};

}  // namespace sakia::impl
