#pragma once

#include <sakia/value.hpp>
#include "core/event_time_trigger.hpp"

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>

namespace sakia::impl {

/// How far each input of an event-time trigger has got: the triggers upstream, the partitions of
/// sources, and plain calls. Its watermark follows the slowest. See docs/streams.md.
class WatermarkInputs {
 public:
  /// What an object means to the watermark.
  enum class Role {
    event,   ///< Of a call or a partition.
    result,  ///< Of a trigger upstream.
    inert,   ///< Nothing: the trigger has sent it to itself, or it was replayed.
  };

  struct Upstream {
    /// The event times that its firings have given to their objects. Its progress says the more
    /// about those to come, the nearer they keep to their windows' ends.
    enum Stamps : int { at_end, within_window, elsewhere };

    int stamps = at_end;
    std::optional<Time> end;  ///< These two are as in its last `progress`.
    std::optional<Time> start;
    std::optional<Time> highest;
    bool has_gone = false;

    MSGPACK_DEFINE(stamps, end, start, highest, has_gone)
  };
  struct Source {
    bool has_started = false;
    std::map<std::string, std::optional<Time>> holding;  ///< The highest time, by partition.

    MSGPACK_DEFINE(has_started, holding)
  };
  struct State {
    std::string name;
    bool feeds_itself = false;
    bool hears_calls = false;
    std::map<std::string, Upstream> upstream;
    std::map<std::string, Source> sources;
    std::optional<Time> highest_event;
    std::optional<Time> highest_call;

    MSGPACK_DEFINE(name, feeds_itself, hears_calls, upstream, sources, highest_event, highest_call)
  };

  /// Forgets the inputs that it no longer has.
  void connect(const TriggerWiring& wiring);
  [[nodiscard]] bool feeds_itself() const { return state_.feeds_itself; }

  /// In these, `from` is null for a call.
  [[nodiscard]] Role role_of(const Provenance* from) const;
  void add(Time time, const Provenance* from);
  /// Before `add`, for a result that is an object.
  void note_stamp(Time time, const Provenance& from);
  void on_notice(const Provenance& notice);
  /// Forgets all times, and after a drain also how upstream triggers stamp their results.
  void reset(bool is_drained);

  /// None while an input holds everything back.
  [[nodiscard]] std::optional<Time> lowest() const;
  [[nodiscard]] std::optional<Time> highest() const;
  [[nodiscard]] std::optional<Time> progress_of(const std::string& upstream) const;
  [[nodiscard]] std::size_t partition_count() const { return partition_times_.size(); }

  [[nodiscard]] const State& state() const { return state_; }
  void restore(State state);

 private:
  void index_partitions();

  State state_;
  std::multiset<std::optional<Time>> partition_times_;  ///< Of all that hold.
};

}  // namespace sakia::impl
