#pragma once

#include "buckets/journal/stored.hpp"
#include "tests/simulation/partitions/model/etcd.hpp"

#include <algorithm>

namespace sakia::impl::sim::partitions {

/// A home's has only the epoch, and a follower's only the partition.
struct WriterId {
  Revision epoch = 0;
  PartitionId partition{};

  friend auto operator<=>(const WriterId&, const WriterId&) = default;
};

/// A change of the store. An empty one only shows that its writer is not fenced.
struct Write {
  std::optional<StoredApp> record{};
  std::optional<RequestId> start{};
  std::string key{};  ///< Of the request that starts.
  std::optional<RequestId> end{};
};

enum class Written { stored, key_is_taken, failed };

/// What the schema in PostgreSQL does. It also checks the history of each request and partition.
class Postgres {
 public:
  explicit Postgres(Agenda& agenda) : host{agenda, 1}, agenda_{agenda} {}

  bool open_home(Revision epoch) {
    epoch_ = std::max(epoch_, epoch);
    return epoch_ == epoch;
  }
  bool open_partition(PartitionId partition) {
    if (epoch_ == 0 || closed_.contains(partition)) return false;
    open.insert(partition);
    return true;
  }
  bool close_partition(PartitionId partition) {
    open.erase(partition);
    return closed_.insert(partition).second;
  }

  /// A batch that comes again is not written again. Gives nothing if the writer is fenced.
  std::vector<Written> write(WriterId writer, std::uint64_t number,
                             const std::vector<Write>& batch) {
    const bool is_home = writer.epoch != 0;
    if (is_home ? writer.epoch < epoch_ : has_fence && !open.contains(writer.partition)) {
      ++agenda_.seen[is_home ? "fenced writes of homes" : "fenced writes of followers"];
      return {};
    }
    auto& [last, results] = last_batches_[writer];
    if (number <= last) return results;
    last = number;
    results.clear();
    for (const Write& one : batch) results.push_back(apply(writer, one));
    return results;
  }

  Host host;
  StoredApp record{AppNumber{1}, app, {{1}}};
  std::set<PartitionId> open;
  std::map<std::string, RequestId> keys;
  std::set<RequestId> running;
  std::set<RequestId> ended;

  // Without either, the simulation must fail.
  bool has_fence = true;
  bool has_conditional_keys = true;

 private:
  Written apply(WriterId writer, const Write& write) {
    if (write.record) record = *write.record;
    if (write.start) {
      if (!keys.emplace(write.key, *write.start).second) {
        ++agenda_.seen["lost races for a key"];
        if (has_conditional_keys) return Written::key_is_taken;
        keys[write.key] = *write.start;
      }
      note_writer(writer, *write.start);
      running.insert(*write.start);
    }
    if (write.end) {
      note_writer(writer, *write.end);
      running.erase(*write.end);
      agenda_.check(ended.insert(*write.end).second, "a request ends twice");
    }
    return Written::stored;
  }

  void note_writer(WriterId writer, RequestId request) {
    std::vector<WriterId>& writers = writers_[partition_of(request)];
    if (!writers.empty() && writers.back() == writer) return;
    agenda_.check(std::ranges::count(writers, writer) == 0, "a partition has two writers");
    if (!writers.empty()) ++agenda_.seen["partitions with a new writer"];
    writers.push_back(writer);
  }

  Agenda& agenda_;
  Revision epoch_ = 0;
  std::set<PartitionId> closed_;
  std::map<WriterId, std::pair<std::uint64_t, std::vector<Written>>> last_batches_;
  std::map<PartitionId, std::vector<WriterId>> writers_;  ///< In their order.
};

}  // namespace sakia::impl::sim::partitions
