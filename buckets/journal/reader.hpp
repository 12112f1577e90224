#pragma once

#include "buckets/journal/entry.hpp"

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace sakia::impl {

struct StoredRequest {
  RequestHead head;
  RequestBody body;  ///< With `params` filled in.
  Blobs blobs;
};

struct KeyedRequest {
  StoredKey key;
  std::optional<RequestHead> head;  ///< None if the request has been erased.
  std::string row;                  ///< The key as it is stored, for `RequestWrite`.
};

struct StoredStreams {
  Streams streams;
  std::map<std::string, StreamSlot> slots;
};

/// Reads what the journal has written. Thread-safe. Calls block, and throw `Error`.
class JournalReader {
 public:
  using Open = std::function<std::unique_ptr<DurableStore>()>;
  /// Where objects go, by the number of their version.
  using StoreOf = std::function<AppStore&(std::uint64_t deployment)>;
  /// Hears of a call that cannot be read, and is left out.
  using OnBadCall = std::function<void(RequestId parent, const Error&)>;

  /// It opens a connection for each thread that reads at once.
  explicit JournalReader(Open open) : open_{std::move(open)} {}

  std::vector<StoredApp> apps();
  /// Those whose records are not all erased yet.
  std::vector<AppNumber> deleted_apps();
  /// Empty if that version's files are not in the store.
  std::vector<ObjectPtr> files(std::uint64_t version, AppStore& into);
  /// For each idempotency key, its record if it has one.
  std::vector<std::optional<KeyedRequest>> keyed(AppNumber app,
                                                 std::span<const std::string> idempotency_keys);
  std::optional<RequestHead> head(RequestId request);
  /// With no `store_of`, its objects are null, and its checkpoint may be an earlier one.
  std::optional<StoredRequest> request(RequestId request, const StoreOf& store_of);
  /// Oldest first.
  std::vector<RequestId> running(AppNumber app);
  /// Of the requests that are kept for their late objects.
  std::uint64_t late_size(AppNumber app);
  /// How far each of the app's schedules has ticked, by its key.
  std::map<std::string, Time> schedules(AppNumber app);
  /// Each has its text.
  std::vector<StoredPosition> source_positions(AppNumber app);
  /// Each `GateTime` of the app, by its function.
  std::map<std::string, Time> gates(AppNumber app);
  /// Those of all apps in the store. `only` goes by their parents.
  std::vector<DetachedCall> detached_calls(AppStore& into, const OnBadCall& on_bad,
                                           std::optional<PartitionId> only = {});
  /// Whether the store has something from which that request's child calls may be made again.
  bool may_repeat_calls(RequestId parent);
  StoredStreams streams(AppNumber app, const StoreOf& store_of);

  /// The newest `limit` requests of these shelves, with their starts. `before` is a position, or
  /// empty. Those that ended before `cutoff` are left out.
  std::set<std::pair<Time, RequestId>> newest(std::span<const std::string> shelves,
                                              std::string_view before, std::size_t limit,
                                              Time cutoff);

  /// Returns itself to the pool.
  using Connection = std::unique_ptr<DurableStore, std::function<void(DurableStore*)>>;
  Connection connect();

 private:
  const Open open_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<DurableStore>> idle_;
};

}  // namespace sakia::impl
