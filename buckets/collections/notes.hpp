// What an app's replica stores and its replication coordinator tell each other. Between two nodes,
// notes keep their order.
#pragma once

#include "buckets/row.hpp"
#include "core/clock.hpp"
#include "core/ids.hpp"

#include <functional>
#include <variant>

namespace sakia::impl {

/// An engine that writes. Unique in its replica store.
enum class ValidatorId : std::uint64_t {};

/// For so long after it has asked, a replica store may read its strong replicas without asking
/// again.
inline constexpr Duration read_lease = std::chrono::seconds{1};

namespace note {

// From a replica store to the replication coordinator.

/// Asks for a replica. New writes follow as `Rows`, and older rows as `Chunk`s from the nearest
/// node.
struct Join {
  bool from_coordinator = false;  ///< A copy from another node has failed.
  auto fields() { return std::tie(from_coordinator); }
};
/// The last chunk has come.
struct Synced {
  static auto fields() { return std::tie(); }
};
struct Leave {
  static auto fields() { return std::tie(); }
};
/// Answers the `Prepare` or the `Announce` with that number.
struct Prepared {
  std::uint64_t number = 0;
  auto fields() { return std::tie(number); }
};
/// From a leader that waits for one batch: its next batch writes these keys.
struct WillWrite {
  std::vector<std::string> keys;
  auto fields() { return std::tie(keys); }
};
struct Claim {
  ValidatorId validator{};
  auto fields() { return std::tie(validator); }
};
/// Gives up a lead or a claim.
struct Yield {
  ValidatorId validator{};
  auto fields() { return std::tie(validator); }
};
struct Renew {
  Time asked_at;  ///< By the replica store's clock.
  /// Of the last `Grant` that it has heard. All that the node had answered by then is sent.
  Time granted_at{};
  auto fields() { return std::tie(asked_at, granted_at); }
};
/// Eventual writes that so far only this node has stored.
struct Deliver {
  std::uint64_t number = 0;
  std::vector<Edits> edits;
  auto fields() { return std::tie(number, edits); }
};

// From the replication coordinator to a replica store.

/// Rows that are stored. A strong replica gets them only until it is `Live`.
struct Rows {
  std::vector<Row> rows;
  auto fields() { return std::tie(rows); }
};
struct Live {
  static auto fields() { return std::tie(); }
};
/// Rows that may be stored, and read elsewhere, at any moment after `Prepared`. `Settle` follows.
struct Prepare {
  std::uint64_t proposal = 0;
  std::vector<Row> rows;
  auto fields() { return std::tie(proposal, rows); }
};
/// The next `Prepare` may have these keys, and may then be stored before it has arrived.
struct Announce {
  std::uint64_t number = 0;  ///< Counts along with proposals.
  std::vector<std::string> keys;
  auto fields() { return std::tie(number, keys); }
};
/// No `Prepare` follows what was announced. Every earlier one is settled.
struct Retract {
  static auto fields() { return std::tie(); }
};
struct Settle {
  bool is_stored = false;
  auto fields() { return std::tie(is_stored); }
};
struct Lead {
  ValidatorId validator{};
  Term term{};
  auto fields() { return std::tie(validator, term); }
};
struct Recall {
  static auto fields() { return std::tie(); }
};
/// Answers `Renew`.
struct Grant {
  /// None if the replication coordinator is not sure that it still is one.
  std::optional<Time> asked_at;
  /// The collections that the replica store is to keep, used or not, and whether each is strong.
  std::vector<std::pair<std::string, bool>> kept;
  Time granted_at{};  ///< By the replication coordinator's clock.
  auto fields() { return std::tie(asked_at, kept, granted_at); }
};
/// Copy the replica, as it is now, for that node's ticket.
struct Supply {
  NodeId to{};
  auto fields() { return std::tie(to); }
};
struct Delivered {
  std::uint64_t number = 0;
  auto fields() { return std::tie(number); }
};
/// These erased rows of an eventual collection are no longer needed.
struct Forget {
  std::vector<Row> rows;
  auto fields() { return std::tie(rows); }
};

// Between replica stores.

struct Chunk {
  std::vector<Row> rows;
  bool is_last = false;
  auto fields() { return std::tie(rows, is_last); }
};
struct More {
  static auto fields() { return std::tie(); }
};

}  // namespace note

struct Note {
  using ForReplicationCoordinator =
      std::variant<note::Join, note::Synced, note::Leave, note::Prepared, note::Claim, note::Yield,
                   note::Renew, note::Deliver, note::WillWrite>;
  using ForReplicaStore =
      std::variant<note::Rows, note::Live, note::Prepare, note::Settle, note::Lead, note::Recall,
                   note::Grant, note::Supply, note::Delivered, note::Chunk, note::More,
                   note::Forget, note::Announce, note::Retract>;

  std::string collection;  ///< Empty if it is about none.
  /// Names one replica from its `Join` on. 0 is the replication coordinator's own.
  std::uint64_t ticket = 0;
  std::variant<ForReplicationCoordinator, ForReplicaStore> body;

  auto fields() { return std::tie(collection, ticket, body); }
};

/// A note for a node that is out of reach is dropped.
using SendNote = std::function<void(NodeId to, Note note)>;

}  // namespace sakia::impl
