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
  std::vector<NodeId> holders;  ///< The nodes with a replica, besides the coordinator.
  /// Of a strong collection: the node that leads, or led last. `NodeId{}` is the coordinator.
  NodeId leader{};
  Term term{};
};

/// What connects an app's `ReplicationCoordinator` to the server or runtime that stores the app:
/// the stored tables to start from, questions for the server, and the collections' state for
/// reports.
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
  /// An earlier coordinator may have granted leases that still hold.
  bool has_history = false;
  /// Tells the app from earlier ones of its name, which have lower numbers.
  std::uint64_t birth = 0;
  /// The deployment whose calls other nodes may serve by themselves. 0 for none.
  std::function<std::uint64_t()> delegable_version = [] { return std::uint64_t{0}; };
  /// Counts those calls of a function: how many have succeeded, and how many have failed.
  std::function<void(std::uint64_t deployment, FunctionIndex, std::uint64_t, std::uint64_t)>
      on_ends = [](auto...) {};
  /// Stores an async call that one of those calls has made. `done` is called from any thread, with
  /// the error, if there is one.
  std::function<void(const RemoteAsyncCall&, std::function<void(std::string)> done)> start;
  std::atomic<std::uint64_t> delegates{0};  ///< How many other nodes serve such calls.

 private:
  mutable std::mutex mutex_;
  std::map<std::string, CollectionState> states_;
};

}  // namespace sakia::impl
