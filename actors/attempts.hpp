// What passes between the scheduler and an executor's actor.
#pragma once

#include "buckets/collections/table.hpp"
#include "buckets/work.hpp"
#include "executor/channel.hpp"

#include <algorithm>
#include <cstdint>
#include <limits>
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

/// For an idle executor, to run in order.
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

/// In the order that things happened. Each is about the executor's oldest assignment.
namespace report {

struct Ready {};
/// It committed, and `hops` inline hops later `invocation` is running.
struct Continued {
  InvocationPtr invocation;
  std::uint64_t hops = 0;
};
/// Its process is about to be killed, so it must get no more work. Attempts may still end.
struct Stopping {};
struct Returned {
  Commit commit;
  Duration took{};  ///< With the hops that led to it.
};
struct Failed {
  std::string cause;
  bool fatal = false;
};
/// The newest `count` assignments will not run.
struct Recalled {
  std::size_t count = 0;
};

}  // namespace report

using Report = std::variant<report::Ready, report::Continued, report::Stopping, report::Returned,
                            report::Failed, report::Recalled>;

/// The exit reason of an executor's actor. Its process is gone, or never started.
struct ExecutorExit {
  /// An unfinished attempt's part in the exit.
  enum class Role : std::uint8_t { not_begun, bystander, culprit };

  [[nodiscard]] Role role_of(Ticket ticket) const {
    if (ticket > last_begun) return Role::not_begun;
    return std::ranges::count(bystanders, ticket) > 0 ? Role::bystander : Role::culprit;
  }

  std::string cause;  ///< Such as "crashed with SIGSEGV" or "timed out after 1s".
  Ticket last_begun = std::numeric_limits<Ticket>::max();
  std::vector<Ticket> bystanders{};  ///< Attempts that had begun, but did not cause it.
};

}  // namespace sakia::impl
