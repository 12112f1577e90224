// The messages about collections between the actors of one node. Tables in them are snapshots.
//
//   coordinator (CollectionAccess) ──events──▶ buckets (TransactionValidator) ──orders──▶ scheduler
//                                  ◀──calls───                               ◀──events──
//
// A change of a replica is sent before any other node or any caller can learn of it, and travels
// the same way as invocations do. So the scheduler has it before any invocation that must see it.
#pragma once

#include "buckets/collections/table.hpp"
#include "core/clock.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace sakia::impl {

/// A node drops a replica that it has not used for so long, unless it is told to keep it.
inline constexpr Duration replica_idle_time = std::chrono::seconds{3};

/// While it holds, a strong replica has every stored write, if only as prepared.
struct ReadLease {
  Time until{};
  /// In place of `until` on the app's coordinator: `CollectionCatalog::is_sure`.
  std::function<bool()> is_sure{};

  [[nodiscard]] bool holds(Time now) const { return is_sure ? is_sure() : now < until; }
};

/// What a replication coordinator leaves to the engines on its node, since only they store edits.
struct Upkeep {
  bool lacks_leader = false;    ///< So nobody erases the strong collection's expired rows.
  bool has_tombstones = false;  ///< That only the store has. They go with the next edits.

  friend bool operator==(const Upkeep&, const Upkeep&) = default;
};

/// A live `Replica` at one moment.
struct ReplicaSnapshot {
  RowTable stable;
  std::optional<RowTable> prepared;
  std::uint64_t settled = 0;
  ReadLease lease;
  bool is_primary = false;  ///< The coordinator's own. It is sent with no `Watch`, and never goes.
  std::uint64_t watch = 0;  ///< The number of the last `Watch` before it.
  std::optional<RowTable> announced{};
  Upkeep upkeep{};
};

namespace event {

/// Comes before any work, and again if it changes.
struct ReplicasAttached {
  std::shared_ptr<const Arena> arena;
  std::uint64_t origin = 0;  ///< For the engine's stamps.
  bool runs_here = true;     ///< Otherwise its functions run on other nodes.
  bool has_tree = false;
};
/// The engine passes it on as an order.
struct ReplicaChanged {
  CollectionIndex collection = 0;
  std::shared_ptr<const ReplicaSnapshot> snapshot;  ///< Null when the watch has ended.
};
/// Answers `Claim`: the engine may write to that strong collection.
struct Lead {
  CollectionIndex collection = 0;
  Term term{};
  std::shared_ptr<const RowTable> table;
};
/// The engine is to yield the lead, once its writes are stored.
struct Recall {
  CollectionIndex collection = 0;
};
/// From the scheduler; the engine passes it on as a call. Asks for a snapshot once the replica is
/// live, and for one after each change.
struct Watch {
  CollectionIndex collection = 0;
  std::uint64_t number = 0;  ///< Rises with each. 0 ends the watch.
};

}  // namespace event

namespace order {

/// What the engine's writers are to read of a collection that it leads.
struct Draft {
  CollectionIndex collection = 0;
  std::shared_ptr<const RowTable> table;  ///< Null when it has yielded.
};

}  // namespace order

namespace replica_call {

struct Claim {
  CollectionIndex collection = 0;
};
struct Yield {
  CollectionIndex collection = 0;
};
/// The table as it will be once the engine's next edits are stored. It comes before them.
struct Prepare {
  CollectionIndex collection = 0;
  RowTable table;
};
/// As `note::WillWrite`.
struct WillWrite {
  CollectionIndex collection = 0;
  std::vector<std::string> keys;
};

}  // namespace replica_call

using ReplicaCall = std::variant<event::Watch, replica_call::Claim, replica_call::Yield,
                                 replica_call::Prepare, replica_call::WillWrite>;

}  // namespace sakia::impl
