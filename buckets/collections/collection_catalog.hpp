#pragma once

#include "buckets/collections/table.hpp"
#include "buckets/controls.hpp"
#include "buckets/durable_store.hpp"
#include "core/fd.hpp"
#include "core/ids.hpp"

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace sakia::impl {

struct CollectionState {
  bool is_strong = false;
  std::uint64_t keys = 0;
  std::uint64_t bytes = 0;
  std::vector<NodeId> holders;  ///< Besides the replication coordinator's node.
  /// Of a strong one: the node that has the lead or had it last. `NodeId{}` is the replication
  /// coordinator's.
  NodeId leader{};
  Term term{};
};

/// An app's collections, as whoever stores them hands them to a `ReplicationCoordinator`, and what
/// the two share from then on.
struct CollectionCatalog {
  explicit CollectionCatalog(std::shared_ptr<Arena> memory) : arena{std::move(memory)} {}

  /// Fills `tables`. It blocks, and throws `Error`.
  void read(DurableStore& store, const std::string& app);

  /// Throws `UsageError` if that version gives a collection another consistency than it has now.
  void check(const AppSpec& app) const;

  [[nodiscard]] std::map<std::string, CollectionState> states() const {
    const std::lock_guard lock{mutex_};
    return states_;
  }
  void publish(const std::string& name, CollectionState state) {
    const std::lock_guard lock{mutex_};
    states_[name] = std::move(state);
  }

  const std::shared_ptr<Arena> arena;
  std::map<std::string, RowTable> tables;  ///< The replication coordinator takes them.
  Fd lock;                                 ///< From `lock_collections`.

  // In a cluster.

  /// Whether no other node can have become the app's coordinator yet.
  std::function<bool()> is_sure = [] { return true; };
  /// A node's name, which outlasts its restarts. Empty if it is not known.
  std::function<std::string(NodeId)> name_of = [](NodeId node) {
    return std::to_string(static_cast<std::uint64_t>(node));
  };
  /// An earlier replication coordinator may have granted leases that still hold.
  bool has_history = false;
  /// Tells the app from earlier ones of its name, which have lower numbers.
  std::uint64_t birth = 0;
  /// The deployment whose calls other nodes may serve by themselves. 0 for none.
  std::function<std::uint64_t()> lendable = [] { return std::uint64_t{0}; };
  /// So many of those calls of a function have ended there: well, and badly.
  std::function<void(std::uint64_t deployment, FunctionIndex, std::uint64_t, std::uint64_t)>
      on_ends = [](auto...) {};
  /// Stores a call that one of those has made. `done` is called from any thread, with an error that
  /// is empty if it has.
  std::function<void(const RemoteAsyncCall&, std::function<void(std::string)> done)> start;
  std::atomic<std::uint64_t> borrowers{0};  ///< How many nodes serve some.

 private:
  mutable std::mutex mutex_;
  std::map<std::string, CollectionState> states_;
};

}  // namespace sakia::impl
