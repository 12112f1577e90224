#pragma once

#include "actors/context.hpp"
#include "buckets/work.hpp"
#include "core/clock.hpp"

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia::impl {

/// An invocation, among those of all versions on a node.
struct NodeInvocation {
  Incarnation version{};
  InvocationKey key;

  friend bool operator==(const NodeInvocation&, const NodeInvocation&) = default;
  friend std::strong_ordering operator<=>(const NodeInvocation& a, const NodeInvocation& b) {
    return a.version != b.version ? a.version <=> b.version : a.key <=> b.key;
  }
};

/// Named locks that invocations hold one at a time, in order. An invocation asks for at most one.
/// It has no clock.
class FairLocks {
 public:
  struct Terms {
    FunctionIndex function = 0;
    Time rank{};         ///< The lowest goes first, and among equals the one that asked first.
    Duration spacing{};  ///< How long the lock must have been free.
    Time not_before{};   ///< Until then nobody gets the lock.
  };

  /// One that holds the lock already is granted it again.
  void ask(const NodeInvocation& who, std::string lock, const Terms& terms);
  /// Unless the lock has a holder, it counts as having been held until `free_from` at least.
  void assume_held(std::string lock, Time free_from, Duration spacing);
  /// `who` no longer waits. If it held the lock, that counts as free from `free_from` on.
  void leave(const NodeInvocation& who, Time free_from);
  /// `who` holds its lock and has not used it. It waits in its former place again.
  void put_back(const NodeInvocation& who);
  /// Only invocations of that version get the lock, for as many `unreserve` as there were of these.
  /// The others keep their places, and so hold up those behind them.
  void reserve(const std::string& lock, Incarnation version);
  void unreserve(const std::string& lock, Incarnation version);
  /// Nobody gets the lock before then. These three need a lock that is held, awaited or reserved.
  void delay(const std::string& lock, Time until);

  /// Null unless `who` holds or waits. It is valid until the next change.
  [[nodiscard]] const std::string* lock_of(const NodeInvocation& who) const;
  /// For one that holds or waits.
  [[nodiscard]] const Terms& terms_of(const NodeInvocation& who) const {
    return entries_.at(who).terms;
  }
  /// If `who` holds its lock: from when it could have had it.
  [[nodiscard]] std::optional<Time> held_since(const NodeInvocation& who) const;

  /// Those that hold or wait: of a version, or those of it that `cancel` names.
  [[nodiscard]] std::vector<NodeInvocation> of(Incarnation version) const;
  [[nodiscard]] std::vector<NodeInvocation> of(Incarnation version,
                                               const order::Cancel& cancel) const;

  /// Those that get their lock by now.
  std::vector<NodeInvocation> grant(Time now);
  /// When to call `grant` again.
  [[nodiscard]] Time next_timer() const;

 private:
  using Place = std::pair<Time, std::uint64_t>;

  struct Lock {
    std::map<Place, NodeInvocation> waiting;
    std::optional<NodeInvocation> holder;
    std::map<Incarnation, std::size_t> reservations;
    Time free_from{};
    Time not_before{};
    Duration last_spacing{};
    /// When the first in line gets it, or it is forgotten. It stays as it is while there is a
    /// holder.
    Time due{};
  };
  using Locks = std::map<std::string, Lock, std::less<>>;

  struct Entry {
    Locks::iterator lock;
    Place place;
    Terms terms;
  };

  /// After a change of a lock that has no holder.
  void plan(Locks::iterator named);

  Locks locks_;
  std::map<NodeInvocation, Entry> entries_;
  std::set<std::pair<Time, std::string_view>> timers_;  ///< Of the locks that have no holder.
  std::vector<NodeInvocation> granted_again_;
  std::uint64_t count_ = 0;
};

}  // namespace sakia::impl
