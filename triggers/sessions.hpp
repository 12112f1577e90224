#pragma once

#include "triggers/windows.hpp"

#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sakia::impl {

/// The open sessions of a `by_session`, with the members of `Windows`. A session has objects of one
/// group that lie less than `gap` apart, and ends `gap` after its last. Times count in whole
/// milliseconds, as its parameters do.
class Sessions {
 public:
  struct Session {
    Time end;
    std::vector<ObjectId> objects;  ///< In no order.

    MSGPACK_DEFINE(end, objects)
  };
  struct Group {
    std::map<Time, Session> open;  ///< By start.
    std::optional<Time> fired;     ///< The end of its last session that has fired.

    MSGPACK_DEFINE(open, fired)
  };
  struct State {
    std::unordered_map<std::string, Group> groups;
    /// The ends and groups of the sessions that have fired, for as long as an object could be in
    /// time and still belong to one.
    std::deque<std::pair<Time, std::string>> fired;
    std::optional<Time> closed;  ///< No new session may end by then.

    MSGPACK_DEFINE(groups, fired, closed)
  };

  explicit Sessions(const Settings& settings);

  /// Returns false, and does not hold the object, if it lies before the end of a fired session of
  /// its group, or if it lies in no open session and its own would be closed.
  bool add(const ObjectRef& object, Time time);

  [[nodiscard]] std::optional<Time> next_end() const;
  [[nodiscard]] std::optional<Time> last_end() const;
  void fire_next(TriggerContext& ctx);

  void close(Time time) { state_.closed = std::max(time, state_.closed.value_or(time)); }
  void rewind();
  void reopen();
  [[nodiscard]] std::optional<Time> closed() const { return state_.closed; }

  [[nodiscard]] static std::optional<Time> first_start_after(Time /*time*/) { return std::nullopt; }
  [[nodiscard]] static bool ends_in_whole_milliseconds() { return true; }
  [[nodiscard]] std::size_t fired_entries() const { return state_.fired.size(); }
  [[nodiscard]] std::string waiting_for() const;

  [[nodiscard]] WindowShape shape() const { return {gap_.count()}; }
  [[nodiscard]] const State& state() const { return state_; }
  void restore(State state);

 private:
  static void merge(Session& into, Session& other);
  void forget_first_fired();

  Duration gap_;
  State state_;
  std::set<std::pair<Time, std::string>> ends_;  ///< Of the open sessions, with their groups.
};

}  // namespace sakia::impl
