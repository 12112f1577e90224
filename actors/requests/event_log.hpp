#pragma once

#include "buckets/journal/request_records.hpp"

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

struct RequestEvent {
  enum class Kind {
    published,
    reset,  ///< Of that attempt or, with no function, of all that came before.
    gap,    ///< `attempt` is unused, and `missed` events were dropped here.
  };

  Kind kind = Kind::published;
  std::string function{};
  std::uint64_t serial = 0;
  std::uint64_t hop = 0;
  std::uint32_t attempt = 0;
  std::string bytes{};
  std::uint64_t missed = 0;
  std::uint64_t id = 0;  ///< The log sets it.
};

/// One request's latest events, in memory, for any number of readers. It has no clock or thread.
class EventLog {
 public:
  /// IDs count up from above `base`. A reader with a lower one has followed an earlier run.
  explicit EventLog(std::uint64_t base) : base_{base}, last_dropped_{base}, last_{base} {}

  /// A gap takes as many IDs as it has missed events.
  void add(RequestEvent event);
  /// Drops the oldest events until the rest take at most `size`.
  void trim(std::uint64_t size);
  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// The event that follows the one with that ID, or the first for 0. None if it is yet to come.
  [[nodiscard]] std::optional<RequestEvent> after(std::uint64_t id) const;
  [[nodiscard]] std::uint64_t last_id() const { return last_; }

  /// No more events come. `running` means that they may, but elsewhere or after a restart.
  void close(RequestState state);
  void reopen() { end_.reset(); }
  [[nodiscard]] std::optional<RequestState> end() const { return end_; }

  /// A copy with no readers, which another thread may take.
  [[nodiscard]] EventLog copy() const;

  /// Has `wake` called after each change, for as long as its caller keeps it.
  void notify(const std::shared_ptr<std::function<void()>>& wake);

 private:
  void wake_readers();

  const std::uint64_t base_;
  std::uint64_t last_dropped_;
  std::uint64_t last_;
  std::deque<RequestEvent> events_;
  std::uint64_t size_ = 0;
  std::optional<RequestState> end_;
  std::vector<std::weak_ptr<std::function<void()>>> readers_;
};

}  // namespace sakia::impl
