#include "actors/remote/remote_shard_manager.hpp"

#include "actors/remote/message_objects.hpp"
#include "core/log.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// A worker that cannot load a version is asked again after a pause, which doubles between these.
constexpr Duration first_retry = std::chrono::seconds{1};
constexpr Duration last_retry = std::chrono::seconds{30};
/// Between two looks at all the workers.
constexpr Duration growth_pause = std::chrono::milliseconds{10};

/// Rendezvous hashing: each version ranks the workers in an order of its own, on every coordinator.
std::uint64_t rank_of(std::uint64_t version, NodeId node) {
  std::uint64_t mixed = version ^ static_cast<std::uint64_t>(node);
  for (const std::uint64_t factor : {0xbf58476d1ce4e5b9U, 0x94d049bb133111ebU}) {
    mixed = (mixed ^ (mixed >> 31U)) * factor;
  }
  return mixed;
}

void add_activity(AppActivity& sum, const AppActivity& part) {
  sum.executors += part.executors;
  for (std::size_t i = 0; i < sum.functions.size(); ++i) {
    sum.functions[i].queued += part.functions.at(i).queued;
    sum.functions[i].running += part.functions.at(i).running;
  }
  for (std::size_t i = 0; i < sum.triggers.size(); ++i) {
    sum.triggers[i].held += part.triggers.at(i).held;
    sum.triggers[i].paused_firings += part.triggers.at(i).paused_firings;
  }
}

/// Those of its requests that have objects elsewhere.
std::vector<RequestId> needy_requests(const message::CommitBatch& commit_batch) {
  std::vector<RequestId> requests;
  const auto check = [&](RequestId request, Message part) {
    if (!is_local(detach_objects(part).objects)) requests.push_back(request);
  };
  for (const CheckpointPtr& checkpoint : commit_batch.changes.checkpoints) {
    check(checkpoint->request, message::Tell{0, message::Resume{checkpoint}});
  }
  for (const Ended& ended : commit_batch.changes.ended) {
    check(ended.outcome.request, message::News{{}, ended});
  }
  if (!requests.empty()) return requests;
  // Any of them may have sent what was to outlive it.
  for (const CheckpointPtr& each : commit_batch.changes.checkpoints)
    requests.push_back(each->request);
  for (const Ended& ended : commit_batch.changes.ended) requests.push_back(ended.outcome.request);
  return requests;
}

}  // namespace

RemoteShardManager::RemoteShardManager(VersionContext& context,
                                       CheckpointCoordinator& checkpoint_coordinator,
                                       message::Open open)
    : context_{context},
      outbox_{context.outbox},
      checkpoint_coordinator_{checkpoint_coordinator},
      open_{std::move(open)} {}

RemoteShardManager::~RemoteShardManager() {
  for (const auto& [node, worker] : workers_) context_.send(node, message::Close{});
}

RemoteShardManager::Worker* RemoteShardManager::find(OwnerId owner) {
  const auto found = owners_.find(owner);
  return found == owners_.end() ? nullptr : &workers_.at(found->second);
}

void RemoteShardManager::grow(std::size_t demand) {
  const Time now = outbox_.now();
  if (now < next_growth_) return;
  next_growth_ = now + growth_pause;
  // At most doubling in the time of a load, so that a short burst does not take the whole cluster.
  const std::size_t most = std::min(demand, std::max<std::size_t>(2, owners_.size()));
  const std::size_t loading = workers_.size() - owners_.size();
  if (loading < most) open_on(most - loading);
}

void RemoteShardManager::open_on(std::size_t count) {
  const Time now = outbox_.now();
  const std::uint64_t version = std::hash<std::string>{}(open_.code.app + open_.code.hash);
  std::vector<std::pair<std::uint64_t, NodeId>> ranked;
  for (const auto& [node, session] : outbox_.sessions) {
    const auto refusal = refusals_.find(node);
    if (!session.is_worker || workers_.contains(node)) continue;
    if (refusal != refusals_.end() && refusal->second.retry_at > now) continue;
    ranked.emplace_back(rank_of(version, node), node);
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), count));
  for (const auto& [rank, node] : ranked) {
    workers_.try_emplace(node);
    context_.send(node, open_);
  }
}

void RemoteShardManager::keep_some() {
  next_growth_ = {};
  if (workers_.size() < 2) grow(2 - owners_.size());
}

void RemoteShardManager::on(NodeId from, const message::Ready& ready) {
  const auto found = workers_.find(from);
  if (found == workers_.end()) return;
  Worker& worker = found->second;
  lose(from, worker, ready.cause);
  refusals_.erase(from);
  worker = {OwnerId{outbox_.draw()}, ready.epoch};
  owners_[*worker.owner] = from;
  checkpoint_coordinator_.open(context_.app.id, *worker.owner);
}

void RemoteShardManager::on(NodeId from, const message::CannotLoad& refusal) {
  if (workers_.erase(from) == 0) return;
  auto& [retry_at, pause] = refusals_[from];
  pause = std::clamp(2 * pause, first_retry, last_retry);
  retry_at = outbox_.now() + pause;
  if (refusal.cause.empty()) return;
  log(LogLevel::warn, "another node cannot load the app: " + refusal.cause, {open_.code.app});
}

void RemoteShardManager::on_down(NodeId peer, const std::string& reason) {
  refusals_.erase(peer);
  if (auto gone = workers_.extract(peer)) lose(peer, gone.mapped(), "its node was lost: " + reason);
}

void RemoteShardManager::lose(NodeId node, Worker& worker, const std::string& cause) {
  const std::optional<OwnerId> owner = std::exchange(worker, {}).owner;
  if (!owner) return;
  owners_.erase(*owner);
  if (owners_.empty()) next_growth_ = {};
  context_.load_table.hear(node, no_free_slots);
  checkpoint_coordinator_.lose(context_.app.id, cause, outbox_.now(), *owner);
}

OwnerId RemoteShardManager::place(std::int64_t own_free_slots) {
  const auto choice = context_.load_table.roomiest(outbox_.now());
  if (!choice || choice->free_slots <= 0) grow(2 + owners_.size() / 2);
  if (!choice || choice->free_slots <= own_free_slots ||
      !context_.load_table.is_sound(choice->worker))
    return OwnerId::own;
  const auto worker = workers_.find(choice->worker);
  if (worker == workers_.end() || !worker->second.owner) return OwnerId::own;
  context_.load_table.count_request(choice->worker);
  ++outbox_.counts.placed_requests;
  return *worker->second.owner;
}

void RemoteShardManager::on(NodeId from, const message::Want& want, std::int64_t own_free_slots) {
  message::Shortlist list;
  if (own_free_slots > 0) list.workers.emplace_back(outbox_.options.cluster.self, own_free_slots);
  for (const auto [worker, free_slots] : context_.load_table.with_free_slots(outbox_.now())) {
    if (worker != from) list.workers.emplace_back(worker, free_slots);
  }
  std::uint64_t left = want.count;
  for (const auto& [worker, free_slots] : list.workers)
    left -= std::min<std::uint64_t>(left, free_slots);
  if (left > 0) grow(left);
  // An owner shard whose executors do not start needs a worker, even one with no free slots.
  if (list.workers.empty()) {
    const auto other = context_.load_table.roomiest(outbox_.now());
    if (own_free_slots > no_free_slots)
      list.workers.emplace_back(outbox_.options.cluster.self, own_free_slots);
    if (other && other->worker != from) list.workers.emplace_back(other->worker, other->free_slots);
  }
  context_.send(from, std::move(list));
}

RemoteTaskId RemoteShardManager::ask(Worker& worker, Question question) {
  return worker.questions.emplace(RemoteTaskId{outbox_.draw()}, std::move(question)).first->first;
}

void RemoteShardManager::tell(OwnerId owner, Event event) {
  Worker* worker = find(owner);
  if (worker == nullptr) return;
  message::Tell told{worker->epoch, message::Stored{}};
  if (auto* resume = std::get_if<event::StartRequest>(&event)) {
    told.event = message::Resume{std::move(resume->checkpoint),
                                 std::max(resume->side_effects_from - outbox_.now(), Duration{})};
  } else if (const auto* cancel = std::get_if<event::Cancel>(&event)) {
    told.event = message::Cancel{cancel->request};
  } else if (auto* result = std::get_if<event::ChildResult>(&event)) {
    told.event = std::move(*result);
  } else if (const auto* control = std::get_if<event::Control>(&event)) {
    told.event = message::Control{control->controls};
  } else if (const auto* into = std::get_if<event::PutInto>(&event)) {
    told.event = message::PutInto{ask(*worker, into->answer), *into->put};
  } else if (const auto* inspect = std::get_if<event::InspectRequest>(&event)) {
    told.event = message::Inspect{ask(*worker, inspect->answer), inspect->request};
  } else if (const auto* all = std::get_if<event::InspectApp>(&event)) {
    told.event = message::Inspect{ask(*worker, all->answer), {}};
  }
  const NodeId node = owners_.at(owner);
  context_.object_directory.keep(context_.send(node, std::move(told)), node);
}

void RemoteShardManager::on(NodeId from, message::Answer& answer) {
  const auto worker = workers_.find(from);
  if (worker == workers_.end()) return;
  const auto asked = worker->second.questions.extract(answer.task_id);
  if (!asked) return;
  const auto fill = [&]<class T>(const std::shared_ptr<T>& into) {
    if constexpr (std::is_same_v<T, AppActivity>) {
      add_activity(*into, std::get<T>(answer.value));
    } else {
      *into = std::get<T>(std::move(answer.value));
    }
  };
  std::visit(fill, asked.mapped());
}

void RemoteShardManager::on(NodeId from, const message::Spans& spans) const {
  if (!outbox_.options.on_span) return;
  const Plan& plan = *context_.app.plan;
  for (const message::Span& span : spans.spans) {
    outbox_.options.on_span({plan.spec.name, plan.functions.at(span.function).spec.name,
                             span.request, span.executor, span.attempt, span.start, span.end,
                             span.error, context_.app.id, span.function, span.serial, span.hop,
                             span.node != NodeId{} ? span.node : from, RequestId{}, span.published,
                             span.missed, static_cast<std::uint64_t>(span.task_id)});
  }
}

void RemoteShardManager::localise(Heard news, std::function<void(Heard)> then,
                                  std::function<void(VersionContext::Loss)> fail) {
  if (!context_.object_directory.has_remote_objects()) return then(std::move(news));
  Message detached = message::News{{}, news};
  DetachedObjects taken = detach_objects(detached);
  if (is_local(taken.objects)) return then(std::move(news));
  auto done = [coordinator = &checkpoint_coordinator_, app = context_.app.id,
               positions = std::move(taken.positions), news = std::move(news),
               then = std::move(then), fail = std::move(fail)](ObjectDirectory::Fetched fetched) {
    const auto* failure = std::get_if<FetchFailure>(&fetched);
    if (failure == nullptr) {
      Message local = message::News{{}, news};
      attach_objects(local, std::get<0>(fetched), positions);
      return then(std::get<message::News>(std::move(local)).news);
    }
    const auto* ended = std::get_if<Ended>(&news);
    if (ended == nullptr) {
      return fail(loss_of(*failure, needy_requests(std::get<message::CommitBatch>(news))));
    }
    if (!failure->is_store_full) return fail(loss_of(*failure, {ended->outcome.request}));
    then(coordinator->with_own_objects(app, *ended, failure->text));
  };
  context_.object_directory.fetch(std::move(taken.objects), std::move(done));
}

void RemoteShardManager::on(NodeId from, message::News& news, bool has_locators) {
  const auto release = [this, from, task_id = news.task_id, has_locators] {
    if (has_locators) context_.send(from, message::Fetched{task_id});
  };
  const auto found = workers_.find(from);
  if (found == workers_.end() || !found->second.owner) return release();
  const OwnerId owner = *found->second.owner;
  localise(
      std::move(news.news),
      [this, owner, release](Heard local) {
        release();
        if (Worker* worker = find(owner)) hear(*worker, std::move(local));
      },
      [this, from, owner, release](VersionContext::Loss loss) {
        release();
        Worker* worker = find(owner);
        if (worker == nullptr) return;
        checkpoint_coordinator_.hear(context_.app.id, std::move(loss.culprits), outbox_.now(),
                                     owner);
        context_.send(from, message::Restart{worker->epoch, loss.cause});
        lose(from, *worker, loss.cause);
      });
}

void RemoteShardManager::hear(Worker& worker, Heard news) {
  std::vector<News> one;
  if (auto* ended = std::get_if<Ended>(&news)) {
    using enum Outcome::State;
    if (const auto state = ended->outcome.state; state != cancelled) {
      context_.load_table.judge(owners_.at(*worker.owner),
                                state == succeeded ? WorkerLoadTable::Outcome::placed_success
                                                   : WorkerLoadTable::Outcome::failure);
    }
    one.emplace_back(std::move(*ended));
  } else if (auto* culprit = std::get_if<message::Culprit>(&news)) {
    one.emplace_back(culprit->news);
  } else {
    auto& commit_batch = std::get<message::CommitBatch>(news);
    auto made = std::make_shared<news::CommitBatch>(
        news::CommitBatch{.changes = std::move(commit_batch.changes),
                          .forwarded = std::move(commit_batch.forwarded)});
    for (const RemoteTaskId put : commit_batch.puts) {
      const auto question = worker.questions.extract(put);
      if (!question) throw Error{"a remote shard has taken a put that was not meant for it"};
      made->puts.push_back(std::get<0>(question.mapped()));
    }
    one.emplace_back(std::move(made));
  }
  checkpoint_coordinator_.hear(context_.app.id, std::move(one), outbox_.now(), *worker.owner);
  outbox_.wake();
}

void RemoteShardManager::hear(std::vector<News> news) {
  context_.object_directory.sweep_soon();
  if (own_->fetching == 0 && !context_.object_directory.has_remote_objects()) {
    return checkpoint_coordinator_.hear(context_.app.id, std::move(news), outbox_.now());
  }
  for (News& item : news) hear_own(std::move(item));
}

void RemoteShardManager::hear_own(News news) {
  const auto tell_checkpoint_coordinator = [this](News item) {
    checkpoint_coordinator_.hear(context_.app.id, {std::move(item)}, outbox_.now());
  };
  Heard heard;
  std::shared_ptr<news::CommitBatch> commit_batch;
  if (auto* ended = std::get_if<Ended>(&news)) {
    heard = std::move(*ended);
  } else if (auto* made = std::get_if<std::shared_ptr<news::CommitBatch>>(&news)) {
    commit_batch = *made;
    heard = message::CommitBatch{std::move(commit_batch->changes)};
  } else if (own_->fetching > 0 && std::holds_alternative<news::Drained>(news)) {
    return own_->drains.push_back(std::move(news));
  } else {
    return tell_checkpoint_coordinator(std::move(news));
  }
  ++own_->fetching;
  const std::weak_ptr<Own> own = own_;
  localise(
      std::move(heard),
      [this, own, commit_batch, tell_checkpoint_coordinator](Heard local) {
        if (own.expired()) return;
        if (commit_batch)
          commit_batch->changes = std::move(std::get<message::CommitBatch>(local).changes);
        tell_checkpoint_coordinator(commit_batch ? News{commit_batch}
                                                 : News{std::move(std::get<Ended>(local))});
        if (--own_->fetching > 0) return;
        for (News& drained : std::exchange(own_->drains, {}))
          tell_checkpoint_coordinator(std::move(drained));
      },
      [this, own](VersionContext::Loss loss) {
        if (!own.expired() && !context_.loss) context_.loss = std::move(loss);
      });
}

}  // namespace sakia::impl
