// What an app's vaults and its steward tell each other. Between two nodes, notes keep their order.
#pragma once

#include "buckets/row.hpp"
#include "core/clock.hpp"
#include "core/ids.hpp"

#include <functional>
#include <variant>

namespace sakia::impl {

/// A ledger that writes. Unique in its vault.
enum class ClerkId : std::uint64_t {};

/// For so long after it has asked, a vault may read its strong replicas without asking again.
inline constexpr Duration read_lease = std::chrono::seconds{1};

namespace note {

// From a vault to the steward.

/// It wants a replica. `Rows` follow at once, and a `Chunk` from whoever is told to supply it.
struct Join {
  bool from_steward = false;  ///< Another vault has failed to.
  auto fields() { return std::tie(from_steward); }
};
/// It has the last chunk.
struct Synced {
  static auto fields() { return std::tie(); }
};
struct Leave {
  static auto fields() { return std::tie(); }
};
struct Prepared {
  std::uint64_t proposal = 0;
  auto fields() { return std::tie(proposal); }
};
struct Claim {
  ClerkId clerk{};
  auto fields() { return std::tie(clerk); }
};
/// It neither leads nor claims any more.
struct Yield {
  ClerkId clerk{};
  auto fields() { return std::tie(clerk); }
};
struct Renew {
  Time asked_at;  ///< By the vault's clock.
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

// From the steward to a vault.

/// They are stored. A strong replica gets them only until it is `Live`.
struct Rows {
  std::vector<Row> rows;
  auto fields() { return std::tie(rows); }
};
struct Live {
  static auto fields() { return std::tie(); }
};
/// They may be stored, and read elsewhere, at any moment after `Prepared`. `Settle` follows.
struct Prepare {
  std::uint64_t proposal = 0;
  std::vector<Row> rows;
  auto fields() { return std::tie(proposal, rows); }
};
struct Settle {
  bool is_stored = false;
  auto fields() { return std::tie(is_stored); }
};
struct Lead {
  ClerkId clerk{};
  Term term{};
  auto fields() { return std::tie(clerk, term); }
};
struct Recall {
  static auto fields() { return std::tie(); }
};
/// Answers `Renew`.
struct Grant {
  std::optional<Time> asked_at;  ///< None if the steward is not sure that it still is one.
  /// The collections that the vault is to keep, used or not, and whether each is strong.
  std::vector<std::pair<std::string, bool>> kept;
  Time granted_at{};  ///< By the steward's clock.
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

// Between vaults.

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
  using ForSteward = std::variant<note::Join, note::Synced, note::Leave, note::Prepared,
                                  note::Claim, note::Yield, note::Renew, note::Deliver>;
  using ForVault = std::variant<note::Rows, note::Live, note::Prepare, note::Settle, note::Lead,
                                note::Recall, note::Grant, note::Supply, note::Delivered,
                                note::Chunk, note::More, note::Forget>;

  std::string collection;    ///< Empty if it is about none.
  std::uint64_t ticket = 0;  ///< Names one replica from its `Join` on. 0 is the steward's own.
  std::variant<ForSteward, ForVault> body;

  auto fields() { return std::tie(collection, ticket, body); }
};

/// A note for a node that is out of reach is dropped.
using SendNote = std::function<void(NodeId to, Note note)>;

}  // namespace sakia::impl
