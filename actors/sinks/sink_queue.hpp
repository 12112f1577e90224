#pragma once

#include <sakia/sink.hpp>
#include "buckets/sink_records.hpp"
#include "core/clock.hpp"
#include "core/limits.hpp"

#include <deque>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

namespace limits {
/// Of one write, which always takes at least one object. A former home's write must not be longer
/// than that of the next, so never lower these two.
inline constexpr std::size_t sink_batch_objects = 65'536;
inline constexpr std::uint64_t sink_batch_size = 32 * mib;
/// From either on, a sink's backlog holds sources and callers back.
inline constexpr std::size_t sink_backlog_objects = 500'000;
inline constexpr std::uint64_t sink_backlog_size = 128 * mib;
inline constexpr std::size_t sink_position_size = 8 * kib;
inline constexpr Duration first_sink_pause = std::chrono::milliseconds{50};
inline constexpr Duration last_sink_pause = std::chrono::seconds{5};
}  // namespace limits

/// As `SinkBatch`, but it owns what it refers to.
struct SinkWrite {
  struct Item {
    ObjectPtr object;
    std::uint64_t id = 0;
  };

  std::string position;
  std::vector<Item> items{};
  std::size_t in_doubt = 0;
};

struct SinkResult {
  SinkProgress progress{};
  std::string error{};      ///< If it is set, `progress` is not.
  bool is_lasting = false;  ///< Trying again will not help, unless someone acts.
};

/// One sink's backlog and position. It keeps the rules that let the sink write each object once: a
/// write has only stored objects, in their stored order, and starts only when the last write's
/// position is stored. So only one write can be in doubt. It has no clock or thread.
class SinkQueue {
 public:
  /// `origin` is for `SinkObjects`.
  SinkQueue(StoredSink stored, std::uint64_t origin);

  /// Numbers the objects, which are about to be stored.
  void add(SinkObjects& objects);
  /// Those before that number are stored.
  void on_objects_stored(std::uint64_t end) { stored_end_ = std::max(stored_end_, end); }

  /// Has the next write come soon, even with no objects, since the sink is new.
  void probe();
  /// When `begin_write` may be called. It may be `never`.
  [[nodiscard]] Time next_write() const;
  SinkWrite begin_write(const std::string& kind);
  /// Returns what to store, if anything has changed. `on_position_stored` must then follow.
  std::optional<SinkPosition> end_write(SinkResult result, Time now);
  void on_position_stored() { state_ = State::idle; }

  [[nodiscard]] bool is_writing() const { return state_ == State::writing; }
  /// Whether it has objects, or the erasing of some is not stored yet.
  [[nodiscard]] bool has_work() const { return !items_.empty() || state_ == State::storing; }
  [[nodiscard]] bool has_lasting_error() const { return has_lasting_error_; }
  /// Without what the plan says.
  [[nodiscard]] const SinkStatus& status() const { return status_; }

 private:
  enum class State { idle, writing, storing };

  void push(const ObjectPtr& object, std::uint64_t id);
  void fail(SinkResult result, Time now);
  void count_backlog();

  const std::uint64_t origin_;
  SinkPosition position_;
  std::deque<SinkWrite::Item> items_;  ///< The first has the number `position_.written`.
  std::uint64_t stored_end_ = 0;
  std::uint64_t doubt_end_ = 0;

  State state_ = State::idle;
  std::string writing_kind_;
  std::size_t writing_count_ = 0;
  bool needs_probe_ = false;
  Time retry_at_ = Time::min();
  Duration pause_{};
  bool has_lasting_error_ = false;
  SinkStatus status_;
};

}  // namespace sakia::impl
