#pragma once

#include "actors/remote/circuit_breaker.hpp"
#include "actors/remote/object_directory.hpp"
#include "actors/remote/peer_outbox.hpp"

#include <map>
#include <optional>
#include <vector>

namespace sakia::impl {

/// The other workers that have a version loaded, as one node knows them, and which of them gets
/// the next piece of work. A worker's **free slots** is its executors less its invocations, and
/// less the executors that its other versions keep busy.
class WorkerLoadTable {
 public:
  struct Choice {
    NodeId worker{};
    std::int64_t free_slots = 0;
  };

  enum class Outcome {
    success,
    placed_success,  ///< Of a request there, whose functions may have run elsewhere.
    failure,         ///< Which may be the app's fault.
    breakdown,       ///< The worker could not even run it, which opens the version's at once.
  };

  explicit WorkerLoadTable(PeerOutbox& outbox) : outbox_{outbox} {}

  /// `free_slots` counts neither other versions, nor the invocations that this node has forwarded
  /// there.
  void hear(NodeId worker, std::int64_t free_slots);
  void hear(NodeId worker, const message::FreeSlots& told);
  /// From the coordinator, and so with both counted.
  void hear_of(NodeId worker, std::int64_t free_slots);
  void remove(NodeId worker) { workers_.erase(worker); }
  /// Whether it takes no work, and has none of this node.
  [[nodiscard]] bool is_done(NodeId worker) const;

  /// This node has so many more invocations there, or fewer.
  void count(NodeId worker, std::int64_t change);
  /// A request is on its way there. It counts until the worker is next heard.
  void count_request(NodeId worker);
  /// How some work there has ended, for the breakers of this version there and of that node.
  void judge(NodeId worker, Outcome outcome);
  /// It gets nothing until then.
  void shun(NodeId worker, Time until);

  /// Among those with free slots and some of the inputs, the one with the most.
  [[nodiscard]] std::optional<NodeId> nearest(const ObjectDirectory::BytesByNode& inputs,
                                              Time now) const;
  /// One that has nothing of this node, whether it has free slots or not. Breakers count only if
  /// that leaves one, since it is asked when this node cannot do the work itself.
  std::optional<NodeId> pick_unused(Time now);
  /// Of a few workers, which are others each time. Its free slots may be none.
  std::optional<Choice> roomiest(Time now);
  /// As `roomiest`, among those that would have free slots if they ran no other version. It gives
  /// that number.
  std::optional<Choice> least_crowded(Time now);
  /// Whether its breakers are closed. Only invocations are probes, since they can be handed back.
  [[nodiscard]] bool is_sound(NodeId worker) const;
  /// Those with free slots, of a few.
  std::vector<Choice> with_free_slots(Time now);

 private:
  struct Worker {
    std::int64_t heard = 0;
    std::int64_t allowance = 0;  ///< As in `message::FreeSlots`.
    std::int64_t forwarded = 0;
    Time shunned_until;
    CircuitBreaker breaker;
  };

  [[nodiscard]] std::int64_t load_of(NodeId node) const;
  /// If it ran no other version. With an open breaker it has none, or free slots for a probe.
  [[nodiscard]] std::int64_t version_slots(NodeId node, const Worker& worker, Time now) const;
  [[nodiscard]] std::int64_t free_slots(NodeId node, const Worker& worker, Time now) const;
  void use(NodeId node, Worker& worker);

  /// Calls `visit` with the next few workers in turn, so that many cost no more than a few do.
  template <class Visit>
  void sample(Visit visit);

  PeerOutbox& outbox_;
  std::map<NodeId, Worker> workers_;
  NodeId last_seen_{};
};

/// The free slots of a node that takes no work.
inline constexpr std::int64_t no_free_slots = -(std::int64_t{1} << 40);

}  // namespace sakia::impl
