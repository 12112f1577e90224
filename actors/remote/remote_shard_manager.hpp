#pragma once

#include "actors/coordinator/checkpoint_coordinator.hpp"
#include "actors/remote/version_context.hpp"

#include <map>

namespace sakia::impl {

/// A coordinator's side of a version: the workers that have it loaded, each with a **branch** of
/// its ledger. The `Keeper` hears of a cut or an end only once all its objects are on this node,
/// and only from the branch's present epoch.
class Branches {
 public:
  Branches(Outpost& outpost, Keeper& keeper, message::Open open);
  Branches(const Branches&) = delete;
  /// Has the workers unload it.
  ~Branches();

  void on(NodeId from, const message::Ready& ready);
  void on(NodeId from, const message::CannotLoad& refusal);
  /// With `has_offers`, the home waits for `Fetched`.
  void on(NodeId from, message::News& news, bool has_offers);
  void on(NodeId from, message::Answer& answer);
  void on(NodeId from, const message::Spans& spans) const;
  /// `own_room` is this node's, for that home.
  void on(NodeId from, const message::Want& want, std::int64_t own_room);
  void on_down(NodeId peer, const std::string& reason);

  /// From this node's ledger.
  void hear(std::vector<News> news);
  /// That is lost, with all of it that the keeper has not heard.
  void on_own_loss() { own_ = std::make_shared<Own>(); }
  void tell(HomeId home, Event event);

  /// For a request that cannot start here soon: a branch with more room than this node has.
  HomeId place(std::int64_t own_room);
  /// So many invocations have found no executor: has more workers load the version.
  void grow(std::size_t demand);
  /// Has two workers load it, if fewer have.
  void keep_some();
  /// Has every worker load it.
  void grow_everywhere() { open_on(SIZE_MAX); }
  /// The workers that have a branch.
  [[nodiscard]] const std::map<HomeId, NodeId>& homes() const { return homes_; }

 private:
  /// What is told of a `PutInto` or an `Inspect`. Whoever asked reads it once it is let go of.
  using Question = std::variant<std::shared_ptr<PutResult>, std::shared_ptr<RequestActivity>,
                                std::shared_ptr<AppActivity>>;

  struct Worker {
    std::optional<HomeId> home;  ///< None while it loads, or starts again.
    std::uint64_t epoch = 0;
    std::map<Errand, Question> questions;
  };
  struct Refusal {
    Time retry_at;
    Duration pause{};
  };
  struct Own {
    std::size_t fetching = 0;
    std::vector<News> drains;  ///< Meanwhile.
  };

  using Heard = decltype(message::News::news);
  /// Calls `then` with the same news on local objects, or else `fail`, now or in a later turn.
  void localise(Heard news, std::function<void(Heard)> then,
                std::function<void(Outpost::Loss)> fail);
  /// Has so many more workers load it.
  void open_on(std::size_t count);
  void hear_own(News news);
  void hear(Worker& worker, Heard news);
  /// Null unless that branch still stands.
  Worker* find(HomeId home);
  void lose(NodeId node, Worker& worker, const std::string& cause);
  Errand ask(Worker& worker, Question question);

  Outpost& outpost_;
  Post& post_;
  Keeper& keeper_;
  const message::Open open_;
  std::map<NodeId, Worker> workers_;
  std::map<HomeId, NodeId> homes_;
  std::map<NodeId, Refusal> refusals_;
  Time next_growth_;
  std::shared_ptr<Own> own_ = std::make_shared<Own>();
};

}  // namespace sakia::impl
