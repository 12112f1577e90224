// What passes between the scheduler and an executor's actor.
#pragma once

#include "buckets/collections/table.hpp"
#include "buckets/work.hpp"
#include "executor/channel.hpp"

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
/// Recall, and tell that attempt that it no longer matters if it is running.
struct Cancel {
  Ticket ticket = 0;
};
/// That ticket must not continue in place.
struct Preempt {
  Ticket ticket = 0;
};
/// `cause` is for the span of that ticket's attempt, unless it has gone on past `last_hop`.
struct Kill {
  std::string cause;
  Ticket ticket = 0;
  std::uint64_t last_hop = std::numeric_limits<std::uint64_t>::max();
};

}  // namespace command

using Command = std::variant<command::Assign, command::Recall, command::Cancel, command::Preempt,
                             command::Kill>;

/// In the order that things happened. Each is about the executor's oldest assignment.
namespace report {

struct Ready {};
/// It committed, and `hops` hops later `invocation` is running in its place.
struct Continued {
  InvocationPtr invocation;
  std::uint64_t hops = 0;
};
/// The `Returned` or `Failed` that follows is its last: it begins nothing more.
struct Retiring {};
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
/// The last report: the process is known to be gone, or never started.
struct Gone {
  std::string cause;
};

}  // namespace report

using Report = std::variant<report::Ready, report::Continued, report::Retiring, report::Returned,
                            report::Failed, report::Recalled, report::Gone>;

}  // namespace sakia::impl
