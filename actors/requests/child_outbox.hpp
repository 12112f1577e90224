#pragma once

#include "actors/requests/child_calls.hpp"

#include <cstdint>
#include <optional>
#include <vector>

namespace sakia::impl {

/// Sees to it that children which are on their own start, where no running request in the store has
/// their calls: their parent has ended, or is not durable. Such a call is stored by itself, in one
/// write with that end or with the parent's other effects, and is erased once its child is stored.
class ChildOutbox {
 public:
  ChildOutbox(const ServiceContext& context, const AppTable& apps, ChildCalls& children)
      : context_{context}, apps_{apps}, children_{children} {}

  /// While so many of an app's calls wait, it takes no new requests.
  static constexpr std::uint64_t most_calls = 100'000;
  static bool is_full(const ServedApp& app) { return app.unstarted_children->count >= most_calls; }

  /// Adds calls of a request of the entry's app.
  static void add(JournalEntry& entry, std::vector<DetachedCall> calls);
  /// Gives the entry to the journal, and starts the children of its calls once it is stored.
  void write(const AppStoragePtr& storage, JournalEntry entry);
  /// For calls that are stored.
  void start(const AppStoragePtr& storage, const std::vector<DetachedCall>& calls);
  /// Those that are stored, or `only` those whose parents are of that partition. It blocks.
  [[nodiscard]] std::vector<DetachedCall> read(AppStorage& storage,
                                               std::optional<PartitionId> only = {}) const;
  /// Starts those of an earlier run, once the storage's apps are in the table. Followers keep
  /// theirs.
  Async<> resume(const AppStoragePtr& storage, ThreadPool& pool);

 private:
  const ServiceContext& context_;
  const AppTable& apps_;
  ChildCalls& children_;
};

}  // namespace sakia::impl
