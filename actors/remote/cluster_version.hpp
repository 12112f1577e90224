#pragma once

#include "actors/remote/forwarder.hpp"
#include "actors/remote/local_call_handler.hpp"
#include "actors/remote/placement_controller.hpp"
#include "actors/remote/remote_shard.hpp"
#include "actors/remote/remote_shard_manager.hpp"
#include "actors/remote/remote_task_runner.hpp"

#include <optional>
#include <set>

namespace sakia::impl {

/// One loaded version on one node of a cluster. It joins the version's ledger and dispatcher to
/// the relay's parts, and leads each message to the part that it is for.
class Site {
 public:
  Site(Post& post, AppHandle app) : outpost_{post, std::move(app)} {}
  Site(const Site&) = delete;
  ~Site();

  /// One of these two makes it known to other nodes.
  void coordinate(VersionId id, Keeper& keeper, Vaults& vaults, CodeName code);
  void rent(VersionId id, NodeId coordinator, Vaults& vaults, message::Open open,
            std::shared_ptr<void> files);
  [[nodiscard]] VersionId id() const { return outpost_.id; }
  [[nodiscard]] const std::string& name() const { return outpost_.app.plan->spec.name; }
  Branches* branches() { return branches_ ? &*branches_ : nullptr; }
  Tenant* tenant() { return tenant_ ? &*tenant_ : nullptr; }
  Outlet* outlet() { return outlet_ ? &*outlet_ : nullptr; }

  // For the version's actors. Each takes its part away, with null, before that is destroyed.

  void attach(Dispatcher* dispatcher);
  void attach(Ledger* ledger) { outpost_.ledger = ledger; }
  /// These two stand for the dispatcher's. The second returns when to call it again.
  void apply(Order order, Time now) { forwarder_->apply(std::move(order), now); }
  Time dispatch(Time now, bool store_is_tight);
  [[nodiscard]] bool needs_dispatch() const { return outpost_.needs_dispatch; }
  /// For an invocation that runs here. If the actors must stop, `done` may never be called.
  void look_up(InvocationKey asker, message::Question question, LookUpHandler done);

  // For the relay.

  /// Returns true if the coordinator has closed it.
  bool on_frame(NodeId from, Frame frame);
  void on_down(NodeId peer, const std::string& reason);
  /// The actors are gone, or are about to be.
  void lose(const std::string& cause);
  /// Why they must go, if they must.
  std::optional<Outpost::Loss> take_loss() { return std::exchange(outpost_.loss, {}); }
  HomeId place(const Checkpoint& checkpoint);
  /// For a tenant's ledger.
  std::vector<Event> take_events();
  /// For a tenant whose coordinator is out of reach. Returns false if it must be closed.
  bool become_orphan();
  /// For a coordinator that runs nothing itself.
  void find_workers();
  /// Ends a turn.
  void advance(Time now);
  [[nodiscard]] Time next_timer() const;
  void add_to(ClusterCounts& counts) const;

 private:
  void on(NodeId from, message::Run& run);
  void on(NodeId from, const message::Want& want);
  void on(NodeId from, const message::Room& room);
  template <class Heard>
  void on(NodeId from, Heard& message);

  void pass_on_events();
  /// Its executors less its invocations, not counting those of `hearer`.
  [[nodiscard]] std::int64_t room(NodeId hearer = {}) const;
  void rest();
  void sweep();

  Outpost outpost_;
  Dispatcher* dispatcher_ = nullptr;  ///< With it come the next two.
  std::optional<Forwarder> forwarder_;
  std::optional<Guests> guests_;
  std::optional<Branches> branches_;
  std::optional<Tenant> tenant_;
  // With collections, one of these comes with each of those.
  std::optional<Director> director_;
  std::optional<Outlet> outlet_;
  std::set<NodeId> leaving_;  ///< Workers that have said that they take no work.
  bool has_said_leaving_ = false;
  std::int64_t placed_here_ = 0;  ///< Requests that the dispatcher has not seen yet.
  bool has_offers_ = false;       ///< The frame that is being heard.
  Time rest_at_ = never;          ///< Of a tenant, if it has no work until then.
};

}  // namespace sakia::impl
