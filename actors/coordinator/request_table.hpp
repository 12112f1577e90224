#pragma once

#include "actors/coordinator/calls.hpp"
#include "buckets/workflow/checkpoint_log.hpp"
#include "core/recycled.hpp"

#include <cstdint>
#include <optional>
#include <vector>

namespace sakia::impl {

/// The running requests of one version, and what it takes to start each of them again.
class RequestTable {
 public:
  struct Entry {
    /// Why it cannot go on after its engine was lost for `cause`. None if it can.
    [[nodiscard]] std::optional<Outcome> end_after_loss(RequestId id,
                                                        const std::string& cause) const;

    CheckpointLog checkpoints;  ///< Empty on a node that stores no requests.
    OutcomeHandler on_end;
    std::optional<std::uint64_t> firing;  ///< As in `Outcome`.
    Time side_effects_from;
    int crashes = 0;  ///< Of engines, that it has caused.
    int losses = 0;   ///< Of its objects.
    bool is_cancelled = false;

   private:
    friend class RequestTable;
    std::uint64_t number_ = 0;  ///< In the order of their starts.
    OwnerId owner_ = OwnerId::own;
  };

  /// Adds the request if it is new, and notes which engine has it.
  Entry& place(RequestId id, OwnerId owner);
  /// Null if it does not run.
  Entry* find(RequestId id);
  /// Returns an empty entry if it does not run.
  Entry take(RequestId id);

  [[nodiscard]] OwnerId owner_of(RequestId id) const;
  /// The requests of one engine, or else all, oldest first.
  [[nodiscard]] std::vector<RequestId> list(std::optional<OwnerId> owner = {}) const;
  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  /// How many are in remote shards.
  [[nodiscard]] std::size_t remote_count() const { return remote_count_; }

 private:
  RecycledHashMap<RequestId, Entry, RequestIdHash> entries_;
  std::uint64_t last_number_ = 0;
  std::size_t remote_count_ = 0;
};

}  // namespace sakia::impl
