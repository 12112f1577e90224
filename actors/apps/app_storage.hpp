#pragma once

#include "actors/apps/refusal.hpp"
#include "buckets/journal/journal.hpp"
#include "buckets/journal/reader.hpp"

#include <atomic>
#include <memory>
#include <optional>
#include <set>
#include <string>

namespace sakia::impl {

/// A durable store with its journal, and the numbers that are given out for it. A server alone has
/// one for all its apps. A node of a cluster has one for each app that it owns or follows. Each
/// shard has its own. They share the members from `reader` on, which any thread may use.
struct AppStorage {
  enum class Role { home, follower };

  AppStorage(std::string claimed, PartitionId own, JournalReader::Open open_reader,
             std::unique_ptr<DurableStore> writer, Duration retention, const ServerClock& clock,
             Role role = Role::home);
  /// For a further shard of the same node, on that shard's thread.
  AppStorage(const AppStorage& first, std::uint32_t shard);

  /// Whether no other node can have served the app yet, so that what is in memory is true.
  [[nodiscard]] bool is_sure() const {
    return app.empty() || (!is_closed && uptime() < sure_until.load());
  }
  /// Whether the app stands as this node knows it. Only a follower's terms can be too old.
  [[nodiscard]] bool has_terms() const { return !is_follower || uptime() < terms_end; }
  /// Whether another node may run that request, or have written what the store has of it.
  [[nodiscard]] bool may_be_elsewhere(RequestId id) const {
    // A further shard does not know the others.
    if (!app.empty() && shard_of({durable_origin}) > 0 && partition_of(id) != partition()) {
      return true;
    }
    return is_follower || others.contains(partition_of(id));
  }
  /// For a call that may be repeated: `refusal`, unless its cause may be that the app has moved.
  [[nodiscard]] Refusal unless_moved(Refusal refusal) const;
  /// Why the journal cannot take a new request now, if it cannot.
  [[nodiscard]] std::optional<Refusal> write_refusal() const;
  /// An entry about no deployed app, which may fail. By itself, it only shows that writes get
  /// through.
  [[nodiscard]] JournalEntry bare_entry() const;

  RequestId next_id(bool is_durable) {
    return is_durable ? RequestId{durable_origin, ++durable_count}
                      : RequestId{non_durable_origin, ++non_durable_count};
  }
  [[nodiscard]] PartitionId partition() const { return partition_of({durable_origin}); }
  /// Whether this node or a follower has given that ID to a request that is not durable.
  [[nodiscard]] bool was_non_durable(RequestId id) const;

  const std::string app;           ///< Empty on a server alone.
  const bool is_follower = false;  ///< Another node is the app's home.
  /// Durable requests are numbered apart from the others, so that their keys are close together.
  const std::uint64_t durable_origin;
  const std::uint64_t non_durable_origin = durable_origin ^ 1;
  std::uint64_t durable_count = 0;
  std::uint64_t non_durable_count = 0;
  std::uint64_t last_deployment = 0;

  bool is_closed = false;  ///< For good: its requests have left the table.

  /// Of the home's claim. For a follower, the least whose terms count.
  std::uint64_t epoch = 0;
  std::set<PartitionId> others;  ///< At the home: those of other nodes, until they are adopted.
  // For a follower.
  Duration terms_end{};     ///< By `uptime`.
  bool is_deleted = false;  ///< Its app is, and has been unloaded here.

 private:
  struct Shared;
  const std::shared_ptr<Shared> shared_;

 public:
  JournalReader& reader;
  Journal& journal;
  std::atomic<Duration>& sure_until;  ///< By `uptime`.
  std::atomic<bool>& is_leaving;      ///< It takes no new request or version.
};

using AppStoragePtr = std::shared_ptr<AppStorage>;

}  // namespace sakia::impl
