#pragma once

#include "actors/apps/served_app.hpp"
#include "net/async/strand.hpp"

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

class SlotUse;

/// A request that runs, or has ended lately.
struct LiveRequest {
  /// Gets null if the wait is over first.
  using Wake = std::function<void(const RequestResult* end)>;
  struct Waiter {
    Wake wake;
    std::optional<Strand::Timer> timer;
  };

  /// A new request of `version`, which is not in the table yet.
  static std::shared_ptr<LiveRequest> make(const ServedVersion& version, RequestKind kind,
                                           std::string entry, const Checkpoint& first, Time now);

  [[nodiscard]] RequestId id() const { return head.summary.id; }
  [[nodiscard]] bool is_running() const { return head.summary.state == RequestState::running; }
  [[nodiscard]] bool is_durable() const { return head.summary.is_durable; }
  /// Whether it leaves no record if it ends in that state: a source has too many batches for that.
  [[nodiscard]] bool is_forgotten(bool has_succeeded) const {
    return has_succeeded && head.summary.kind == RequestKind::batch && head.summary.retries == 0;
  }
  /// For the journal: its record as it stands or, with a delta, what is new in it.
  RequestWrite next_write(CheckpointPtr checkpoint);
  /// At its end: copies the replies out of the store if they are small, and sets `footprint`.
  void keep_result(const std::vector<ObjectPtr>& replies);

  RequestHead head;
  Params params;
  Timeline timeline;
  bool is_of_route = false;      ///< Its inputs are a visitor's, so it is never stored.
  std::shared_ptr<Blobs> blobs;  ///< Null until a record of it is written.
  bool is_resumed = false;       ///< It has run before, in this process or another.
  bool has_published = false;

  // While it runs.
  VersionPtr version;  ///< Not a pin: the node itself keeps a version that has requests.
  Permit permit;
  std::shared_ptr<SlotUse> slot_use;
  FailureAttribution attribution;
  Reply<RequestResult> caller;  ///< Of one that is not durable.
  std::map<std::uint64_t, Waiter> waiters;
  /// As `PutDigests`. Those that it has taken stay after its end, unless it is stored.
  std::map<std::string, std::string> puts;
  std::size_t place = 0;  ///< Among its app's requests that are not durable.
  /// If it is not durable: the calls that it has kept from the `ChildOutbox`, and its last's
  /// number.
  std::vector<DetachedCall> unstored_calls;
  std::uint64_t last_seen_call = 0;
  bool is_ending = false;                  ///< Its end is being stored.
  std::vector<LateAttempt> late_attempts;  ///< Those that have ended since then.

  // Afterwards.
  bool is_stored = false;
  std::optional<std::vector<ObjectPtr>> result;
  std::uint64_t footprint = 0;  ///< About the memory that it takes.
};

using LivePtr = std::shared_ptr<LiveRequest>;

}  // namespace sakia::impl
