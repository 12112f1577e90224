#pragma once

#include "actors/scheduler/fair_locks.hpp"
#include "actors/scheduler/group_claims.hpp"

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// The name of a group's lock.
std::string group_lock(std::string_view app, std::string_view function, std::string_view group);

/// Makes one line of two, while a group has invocations both at its app's home and at its slot's
/// holder. The home's first one takes its turn only as a guest in the holder's line. It has no
/// clock.
class GroupSharing {
 public:
  /// `locks` must outlive it. Claims are numbered from `last_number` on.
  GroupSharing(FairLocks& locks, std::uint64_t last_number)
      : locks_{locks}, last_number_{last_number} {}

  void apply(GroupCommand command, Time now);
  /// Before it asks for that lock. It claims its place at once, even if the lock makes it wait.
  void on_joining(const NodeInvocation& who, const std::string& lock, Time rank);
  /// Before it leaves. An attempt of it may run until `lingers_until`, unless that is the default.
  void on_leaving(const NodeInvocation& who, const std::string& lock, Time lingers_until);
  /// As `FairLocks::grant`, but only for invocations that may start.
  std::vector<NodeInvocation> grant(Time now);
  [[nodiscard]] Time next_timer() const { return granted_.empty() ? locks_.next_timer() : Time{}; }
  /// The scheduler stops.
  void withdraw_all();

  /// Its owner empties this.
  std::vector<GroupNews> news;

 private:
  struct Claim {
    [[nodiscard]] bool has_started() const { return has_lock && is_granted; }

    std::uint64_t number = 0;
    NodeInvocation who;
    Time rank{};
    bool has_lock = false;
    bool is_granted = false;
  };
  using Claims = std::map<std::string, Claim>;  ///< By lock.

  void on(const group_command::SetAway& away, Time now);
  void on(const group_command::Grant& grant, Time now);
  void on(group_command::SetGuests& guests, Time now);
  /// For one that has got its lock. Returns whether it starts now.
  bool take_lock(const NodeInvocation& who, Time now);
  [[nodiscard]] bool is_away(std::string_view lock) const;
  Claims::iterator make_claim(const NodeInvocation& who, const std::string& lock, Time rank);
  void let_start(Claim& claim);
  Claims::iterator withdraw(Claims::iterator claim);

  FairLocks& locks_;
  std::uint64_t last_number_;
  std::map<std::string, SlotSet, std::less<>> away_;  ///< By app. None is empty.
  Claims claims_;
  std::map<std::uint64_t, Claims::iterator> claims_by_number_;
  std::vector<NodeInvocation> granted_;                    ///< Their claims are, just now.
  std::map<std::string, std::set<std::uint64_t>> guests_;  ///< By app.
};

}  // namespace sakia::impl
