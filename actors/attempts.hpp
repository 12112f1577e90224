// What passes between the scheduler and an executor's actor.
#pragma once

#include "buckets/collections/table.hpp"
#include "buckets/work.hpp"
#include "executor/channel.hpp"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace sakia::impl {

struct Assignment {
  Ticket ticket = 0;
  InvocationPtr invocation;
  std::uint32_t attempt = 1;
  std::shared_ptr<const Views> views{};  ///< Null unless the function has collections.
};

namespace command {

/// To run in order, for an executor whose attempts have all ended or been suspended.
struct Assign {
  std::vector<Assignment> assignments;
};
/// Take back what it has not begun.
struct Recall {};
/// Recall, and if that attempt is running, tell it that its result is not needed.
struct Cancel {
  Ticket ticket = 0;
};
/// That attempt must not chain to another function inline.
struct Preempt {
  Ticket ticket = 0;
};
/// Recall, kill the process, and exit.
struct Stop {};

}  // namespace command

using Command = std::variant<command::Assign, command::Recall, command::Cancel, command::Preempt,
                             command::Stop>;

/// In the order that things happened. Unless it has a ticket, each is about the executor's oldest
/// assignment that is not suspended.
namespace report {

struct Ready {
  std::vector<FunctionIndex> async_functions{};  ///< Of those in Python.
};
/// It committed, and `hops` inline hops later `invocation` is running.
struct Continued {
  InvocationPtr invocation;
  std::uint64_t hops = 0;
};
/// Its process is about to be killed, so it must get no more work. Attempts may still end.
struct Stopping {};
struct Returned {
  Commit commit;
  Duration took{};                 ///< With the hops that led to it.
  std::optional<Ticket> ticket{};  ///< These two only if it was suspended.
  Duration cpu_time{};  ///< That its executor has used since another was suspended or ended.
};
struct Failed {
  std::string cause;
  bool fatal = false;
  std::optional<Ticket> ticket{};  ///< Only if it was suspended.
};
/// The newest `count` assignments will not run.
struct Recalled {
  std::size_t count = 0;
};
/// It goes on in the executor's event loop or on a thread, and the next one may begin.
struct Suspended {
  FunctionIndex function = 0;
  Duration took{};  ///< So far, with the hops that led to it.
};
/// The executor has seen that its work was recalled, so its loop is not blocked.
struct Responsive {};
/// The executor has told that suspended attempt to stop.
struct CancelSeen {
  Ticket ticket = 0;
};
/// It must get no more work, and will stop once some or all of its suspended attempts have ended.
struct Draining {};

}  // namespace report

using Report = std::variant<report::Ready, report::Continued, report::Stopping, report::Returned,
                            report::Failed, report::Recalled, report::Suspended, report::Responsive,
                            report::CancelSeen, report::Draining>;

/// The exit reason of an executor's actor. Its process is gone, or never started.
struct ExecutorExit {
  /// An unfinished attempt's part in the exit.
  enum class Role : std::uint8_t { not_begun, bystander, suspect, culprit };

  [[nodiscard]] Role role_of(Ticket ticket) const {
    if (ticket > last_begun) return Role::not_begun;
    if (std::ranges::binary_search(suspects, ticket)) return Role::suspect;
    return std::ranges::binary_search(bystanders, ticket) ? Role::bystander : Role::culprit;
  }
  [[nodiscard]] const std::string& cause_of(Ticket ticket) const {
    const auto own = own_causes.find(ticket);
    return own == own_causes.end() ? cause : own->second;
  }

  std::string cause;  ///< Such as "crashed with SIGSEGV" or "timed out after 1s".
  Ticket last_begun = std::numeric_limits<Ticket>::max();
  std::vector<Ticket> bystanders{};  ///< Attempts that had begun, but did not cause it. Sorted.
  std::vector<Ticket> suspects{};    ///< Any of which may have caused it. Sorted.
  std::map<Ticket, std::string> own_causes{};  ///< Of suspended attempts that would not stop.
};

}  // namespace sakia::impl
