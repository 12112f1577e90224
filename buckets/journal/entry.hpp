// What the journal is given to store.
#pragma once

#include "buckets/durable_store.hpp"
#include "buckets/journal/blobs.hpp"
#include "buckets/journal/stored.hpp"

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

struct StreamSlot {
  Blobs blobs;
  std::uint64_t last_row = 0;
};

/// An app's place on disk. Once an entry names it, only the journal uses what can change.
struct AppSlot {
  const AppNumber number;
  const std::string name;
  const bool has_files = false;  ///< Its versions' files are in the store too.
  bool is_deleted = false;       ///< Later entries store nothing.
  std::map<std::string, StreamSlot> streams;
};

/// How far a schedule has ticked.
struct SchedulePosition {
  std::string key;
  std::optional<Time> time;  ///< None erases it.
};

/// When a function with a slow `rate` last started an attempt, or `never` while one is about to.
/// With no function: by when the attempts of a coordinator that has handed the app over have ended.
struct GateTime {
  std::string function;
  std::optional<Time> time;  ///< None erases it.
};

/// Replaces a request's record, or adds a delta to it.
struct RequestWrite {
  RequestHead head;
  RequestBody body;
  std::shared_ptr<Blobs> blobs;        ///< The same for all of a request's writes; the journal's.
  std::optional<RequestState> before;  ///< The state of the record that it replaces.
  std::optional<StoredKey> key;        ///< If set, its entry needs the idempotency key to be free.
  bool was_kept = false;               ///< The record that it replaces was, for its late objects.
  std::shared_ptr<const RequestDelta> delta{};  ///< If set, nothing else is written.
  /// The key is free if it is absent, or still has this `KeyedRequest::row` of an expired request.
  std::string expired_key_row{};
  bool erases = false;  ///< The record of a running request goes, and nothing is written.
};

struct LateAttempt {
  RequestId request;
  AttemptRecord attempt;
};

/// Changes to one app that are stored together, or not at all.
struct JournalEntry {
  /// The error of an entry that was not stored since one of its idempotency keys was not free.
  static constexpr std::string_view key_is_taken = "another request has the idempotency key";

  /// Puts it in a batch, but for the keys and `.persist` objects, which `write_group` orders. If
  /// that fails, call `doubt`.
  void write(DurableStore::Batch& batch) const;
  void doubt() const;
  /// About the memory that it takes, without payloads, which the store counts.
  [[nodiscard]] std::uint64_t weight() const;

  std::shared_ptr<AppSlot> app;
  std::vector<RequestWrite> requests;
  std::unique_ptr<Changes> lasting;  ///< All but its requests.
  std::vector<LateAttempt> late_attempts;
  std::unique_ptr<StoredApp> app_record;
  /// Of the record's newest version. Those of versions that the record lacks are erased.
  std::vector<ObjectPtr> new_files;
  std::optional<SchedulePosition> schedule;
  std::optional<GateTime> gate;
  std::vector<StoredPosition> positions;
  /// These outlast their parents' records, and their app.
  std::vector<DetachedCall> new_calls;
  std::string settled_call;  ///< The key of one to erase.
  bool deletes_app = false;

  /// Nothing depends on it yet, so the journal may give it up. Others are tried until they fit.
  bool may_fail = false;
  /// Called on the journal's thread. The error is empty once it is stored.
  std::function<void(const std::string& error)> done;
  std::uint64_t number = 0;  ///< The journal counts them as they come.
};

}  // namespace sakia::impl
