#pragma once

#include "actors/remote/messages.hpp"
#include "core/limits.hpp"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <vector>

namespace sakia::impl {

/// The spans that are on their way to one other node, in order. A function may publish faster than
/// the link carries, so publications are dropped while too many are unconfirmed, and a span in
/// their place says how many. It has no clock.
class SpanOutbox {
 public:
  /// Twice what a function that runs alone can publish in one burst.
  static constexpr std::uint64_t most_of_request = 32 * limits::mib;
  static constexpr std::uint64_t most_of_all = 128 * limits::mib;

  void add(message::Span span);
  [[nodiscard]] bool has_unsent() const { return !unsent_.spans.empty(); }
  message::Spans take();
  void on(const message::SpansTaken& taken);

 private:
  using Sizes = std::map<RequestId, std::uint64_t>;
  struct Batch {
    std::uint64_t number = 0;
    Sizes sizes;
  };

  /// Counts a publication, or returns false if it has no room.
  bool admit(const message::Span& span);

  message::Spans unsent_;
  Sizes unsent_sizes_;
  /// Where in `unsent_` the last span of a request is, if that stands for dropped ones.
  std::map<RequestId, std::size_t> open_gaps_;
  std::deque<Batch> sent_;
  Sizes unconfirmed_;
  std::uint64_t unconfirmed_size_ = 0;
  std::uint64_t last_number_ = 0;
};

}  // namespace sakia::impl
