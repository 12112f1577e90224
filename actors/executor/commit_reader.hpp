#pragma once

#include "buckets/store/store.hpp"
#include "buckets/work.hpp"
#include "executor/setup.hpp"
#include "executor/wire.hpp"

#include <map>
#include <span>
#include <vector>

namespace sakia::impl {

/// Looks after an executor's leases, and turns its records into commits. User code can write
/// anything into a record, so nothing in one is trusted: a wrong one throws `ProtocolError`.
class CommitReader {
 public:
  using Leases = std::map<std::uint64_t, Lease>;

  /// What an attempt's record may refer to.
  struct Scope {
    FunctionIndex function = 0;
    std::span<const ObjectPtr> inputs;
    std::span<const ObjectPtr> looked_up;
    Leases& leases;  ///< Its own. It may also use the executor's slab.
  };

  CommitReader(AppStore& store, const Setup& setup) : store_{store}, setup_{setup} {}

  /// Throws `Error` if the store is full.
  wire::Granted grant(Leases& leases, wire::LeaseRequest wanted);
  void release(Leases& leases, const wire::Release& release);
  /// The segment of any lease that the attempt may use, or null.
  [[nodiscard]] const Segment* leased_segment(const Leases& leases, SegmentId id) const;

  /// `rest` is what follows `ending`. Throws `Error` past the limit on live objects.
  Commit read(const Scope& scope, const wire::Ending& ending, wire::Reader rest);
  /// For a commit that was continued in place: the next function's input.
  ObjectPtr read_hop(const Scope& scope, const wire::Ending& ending, wire::Reader rest);
  /// After any of an attempt's endings.
  void end_leases(Leases& leases, const wire::Ending& ending);

 private:
  void take_buffers(Leases& leases, const wire::Ending& ending, wire::Reader& rest);
  [[nodiscard]] wire::Call read_call(const Scope& scope, wire::Reader& rest) const;
  ChildCall read_child(const Scope& scope, std::uint32_t reply_to, wire::Reader& rest);
  Payload read_payload(const Scope& scope, const wire::ObjectView& object);
  Lease& lease(Leases& leases, std::uint64_t id);

  AppStore& store_;
  const Setup& setup_;
  Leases slab_;     ///< The one that the executor keeps between attempts, if any.
  Leases retired_;  ///< These two are what code may write to until the process is gone.
  std::vector<Payload> retired_buffers_;
  wire::LeaseId last_lease_ = 0;
  std::vector<Payload> buffers_;  ///< Of the record that is being read.
};

}  // namespace sakia::impl
