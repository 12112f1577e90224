#include "actors/remote/remote_shard_manager.hpp"

#include "actors/remote/codec.hpp"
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
std::vector<RequestId> needy_requests(const message::Cut& cut) {
  std::vector<RequestId> requests;
  const auto check = [&](RequestId request, const Message& part) {
    if (!Catalog::is_local(pack_message(part).objects)) requests.push_back(request);
  };
  for (const CheckpointPtr& checkpoint : cut.changes.checkpoints) {
    check(checkpoint->request, message::Tell{0, message::Resume{checkpoint}});
  }
  for (const Ended& ended : cut.changes.ended) {
    check(ended.outcome.request, message::News{{}, ended});
  }
  if (!requests.empty()) return requests;
  // Any of them may have sent what was to outlive it.
  for (const CheckpointPtr& each : cut.changes.checkpoints) requests.push_back(each->request);
  for (const Ended& ended : cut.changes.ended) requests.push_back(ended.outcome.request);
  return requests;
}

}  // namespace

Branches::Branches(Outpost& outpost, Keeper& keeper, message::Open open)
    : outpost_{outpost}, post_{outpost.post}, keeper_{keeper}, open_{std::move(open)} {}

Branches::~Branches() {
  for (const auto& [node, worker] : workers_) outpost_.send(node, message::Close{});
}

Branches::Worker* Branches::find(HomeId home) {
  const auto found = homes_.find(home);
  return found == homes_.end() ? nullptr : &workers_.at(found->second);
}

void Branches::grow(std::size_t demand) {
  const Time now = post_.now();
  if (now < next_growth_) return;
  next_growth_ = now + growth_pause;
  // At most doubling in the time of a load, so that a short burst does not take the whole cluster.
  const std::size_t most = std::min(demand, std::max<std::size_t>(2, homes_.size()));
  const std::size_t loading = workers_.size() - homes_.size();
  if (loading < most) open_on(most - loading);
}

void Branches::open_on(std::size_t count) {
  const Time now = post_.now();
  const std::uint64_t version = std::hash<std::string>{}(open_.code.app + open_.code.hash);
  std::vector<std::pair<std::uint64_t, NodeId>> ranked;
  for (const auto& [node, session] : post_.sessions) {
    const auto refusal = refusals_.find(node);
    if (!session.is_worker || workers_.contains(node)) continue;
    if (refusal != refusals_.end() && refusal->second.retry_at > now) continue;
    ranked.emplace_back(rank_of(version, node), node);
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), count));
  for (const auto& [rank, node] : ranked) {
    workers_.try_emplace(node);
    outpost_.send(node, open_);
  }
}

void Branches::keep_some() {
  next_growth_ = {};
  if (workers_.size() < 2) grow(2 - homes_.size());
}

void Branches::on(NodeId from, const message::Ready& ready) {
  const auto found = workers_.find(from);
  if (found == workers_.end()) return;
  Worker& worker = found->second;
  lose(from, worker, ready.cause);
  refusals_.erase(from);
  worker = {HomeId{post_.draw()}, ready.epoch};
  homes_[*worker.home] = from;
  keeper_.open(outpost_.app.id, *worker.home);
}

void Branches::on(NodeId from, const message::CannotLoad& refusal) {
  if (workers_.erase(from) == 0) return;
  auto& [retry_at, pause] = refusals_[from];
  pause = std::clamp(2 * pause, first_retry, last_retry);
  retry_at = post_.now() + pause;
  if (refusal.cause.empty()) return;
  log(LogLevel::warn, "another node cannot load the app: " + refusal.cause, {open_.code.app});
}

void Branches::on_down(NodeId peer, const std::string& reason) {
  refusals_.erase(peer);
  if (auto gone = workers_.extract(peer)) lose(peer, gone.mapped(), "its node was lost: " + reason);
}

void Branches::lose(NodeId node, Worker& worker, const std::string& cause) {
  const std::optional<HomeId> home = std::exchange(worker, {}).home;
  if (!home) return;
  homes_.erase(*home);
  if (homes_.empty()) next_growth_ = {};
  outpost_.roster.hear(node, no_room);
  keeper_.lose(outpost_.app.id, cause, post_.now(), *home);
}

HomeId Branches::place(std::int64_t own_room) {
  const auto choice = outpost_.roster.roomiest(post_.now());
  if (!choice || choice->room <= 0) grow(2 + homes_.size() / 2);
  if (!choice || choice->room <= own_room || !outpost_.roster.is_sound(choice->worker))
    return HomeId::own;
  const auto worker = workers_.find(choice->worker);
  if (worker == workers_.end() || !worker->second.home) return HomeId::own;
  outpost_.roster.count_request(choice->worker);
  ++post_.counts.placed_requests;
  return *worker->second.home;
}

void Branches::on(NodeId from, const message::Want& want, std::int64_t own_room) {
  message::Shortlist list;
  if (own_room > 0) list.workers.emplace_back(post_.options.cluster.self, own_room);
  for (const auto [worker, room] : outpost_.roster.with_room(post_.now())) {
    if (worker != from) list.workers.emplace_back(worker, room);
  }
  std::uint64_t left = want.count;
  for (const auto& [worker, room] : list.workers) left -= std::min<std::uint64_t>(left, room);
  if (left > 0) grow(left);
  // A home whose executors do not start needs a worker, even one with no room.
  if (list.workers.empty()) {
    const auto other = outpost_.roster.roomiest(post_.now());
    if (own_room > no_room) list.workers.emplace_back(post_.options.cluster.self, own_room);
    if (other && other->worker != from) list.workers.emplace_back(other->worker, other->room);
  }
  outpost_.send(from, std::move(list));
}

Errand Branches::ask(Worker& worker, Question question) {
  return worker.questions.emplace(Errand{post_.draw()}, std::move(question)).first->first;
}

void Branches::tell(HomeId home, Event event) {
  Worker* worker = find(home);
  if (worker == nullptr) return;
  message::Tell told{worker->epoch, message::Stored{}};
  if (auto* resume = std::get_if<event::Resume>(&event)) {
    told.event = message::Resume{std::move(resume->checkpoint),
                                 std::max(resume->side_effects_from - post_.now(), Duration{})};
  } else if (const auto* cancel = std::get_if<event::Cancel>(&event)) {
    told.event = message::Cancel{cancel->request};
  } else if (const auto* control = std::get_if<event::Control>(&event)) {
    told.event = message::Control{control->controls};
  } else if (const auto* into = std::get_if<event::PutInto>(&event)) {
    told.event = message::PutInto{ask(*worker, into->answer), *into->put};
  } else if (const auto* inspect = std::get_if<event::InspectRequest>(&event)) {
    told.event = message::Inspect{ask(*worker, inspect->answer), inspect->request};
  } else if (const auto* all = std::get_if<event::InspectApp>(&event)) {
    told.event = message::Inspect{ask(*worker, all->answer), {}};
  }
  const NodeId node = homes_.at(home);
  outpost_.catalog.keep(outpost_.send(node, std::move(told)), node);
}

void Branches::on(NodeId from, message::Answer& answer) {
  const auto worker = workers_.find(from);
  if (worker == workers_.end()) return;
  const auto asked = worker->second.questions.extract(answer.errand);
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

void Branches::on(NodeId from, const message::Spans& spans) const {
  if (!post_.options.on_span) return;
  const Plan& plan = *outpost_.app.plan;
  for (const message::Span& span : spans.spans) {
    post_.options.on_span({plan.spec.name, plan.functions.at(span.function).spec.name, span.request,
                           span.executor, span.attempt, span.start, span.end, span.error,
                           outpost_.app.id, span.function, span.serial, span.hop, from});
  }
}

void Branches::localise(Heard news, std::function<void(Heard)> then,
                        std::function<void(Outpost::Loss)> fail) {
  if (!outpost_.catalog.has_remote_objects()) return then(std::move(news));
  Packed packed = pack_message(message::News{{}, news});
  if (Catalog::is_local(packed.objects)) return then(std::move(news));
  auto done = [bytes = std::move(packed.bytes), news = std::move(news), then = std::move(then),
               fail = std::move(fail)](Catalog::Fetched fetched) {
    const auto* failure = std::get_if<FetchFailure>(&fetched);
    if (failure == nullptr) {
      return then(std::get<message::News>(unpack_message(bytes, std::get<0>(fetched))).news);
    }
    const auto* ended = std::get_if<Ended>(&news);
    if (ended == nullptr) {
      return fail(loss_of(*failure, needy_requests(std::get<message::Cut>(news))));
    }
    const RequestId request = ended->outcome.request;
    if (!failure->is_store_full) return fail(loss_of(*failure, {request}));
    then(Ended{{request, Outcome::State::failed, "its result does not fit: " + failure->text}});
  };
  outpost_.catalog.fetch(std::move(packed.objects), std::move(done));
}

void Branches::on(NodeId from, message::News& news, bool has_offers) {
  const auto release = [this, from, errand = news.errand, has_offers] {
    if (has_offers) outpost_.send(from, message::Fetched{errand});
  };
  const auto found = workers_.find(from);
  if (found == workers_.end() || !found->second.home) return release();
  const HomeId home = *found->second.home;
  localise(
      std::move(news.news),
      [this, home, release](Heard local) {
        release();
        if (Worker* worker = find(home)) hear(*worker, std::move(local));
      },
      [this, from, home, release](Outpost::Loss loss) {
        release();
        Worker* worker = find(home);
        if (worker == nullptr) return;
        keeper_.hear(outpost_.app.id, std::move(loss.culprits), post_.now(), home);
        outpost_.send(from, message::Restart{worker->epoch, loss.cause});
        lose(from, *worker, loss.cause);
      });
}

void Branches::hear(Worker& worker, Heard news) {
  std::vector<News> one;
  if (auto* ended = std::get_if<Ended>(&news)) {
    using enum Outcome::State;
    if (const auto state = ended->outcome.state; state != cancelled) {
      outpost_.roster.judge(homes_.at(*worker.home), state == succeeded
                                                         ? Roster::Outcome::placed_success
                                                         : Roster::Outcome::failure);
    }
    one.emplace_back(std::move(*ended));
  } else if (auto* culprit = std::get_if<message::Culprit>(&news)) {
    one.emplace_back(culprit->news);
  } else {
    auto& cut = std::get<message::Cut>(news);
    auto made = std::make_shared<news::Cut>(
        news::Cut{.changes = std::move(cut.changes), .forwarded = std::move(cut.forwarded)});
    for (const Errand put : cut.puts) {
      made->puts.push_back(std::get<0>(worker.questions.extract(put).mapped()));
    }
    one.emplace_back(std::move(made));
  }
  keeper_.hear(outpost_.app.id, std::move(one), post_.now(), *worker.home);
  post_.wake();
}

void Branches::hear(std::vector<News> news) {
  outpost_.catalog.stir();
  if (own_->fetching == 0 && !outpost_.catalog.has_remote_objects()) {
    return keeper_.hear(outpost_.app.id, std::move(news), post_.now());
  }
  for (News& item : news) hear_own(std::move(item));
}

void Branches::hear_own(News news) {
  const auto tell_keeper = [this](News item) {
    keeper_.hear(outpost_.app.id, {std::move(item)}, post_.now());
  };
  Heard heard;
  std::shared_ptr<news::Cut> cut;
  if (auto* ended = std::get_if<Ended>(&news)) {
    heard = std::move(*ended);
  } else if (auto* made = std::get_if<std::shared_ptr<news::Cut>>(&news)) {
    cut = *made;
    heard = message::Cut{std::move(cut->changes)};
  } else if (own_->fetching > 0 && std::holds_alternative<news::Drained>(news)) {
    return own_->drains.push_back(std::move(news));
  } else {
    return tell_keeper(std::move(news));
  }
  ++own_->fetching;
  const std::weak_ptr<Own> own = own_;
  localise(
      std::move(heard),
      [this, own, cut, tell_keeper](Heard local) {
        if (own.expired()) return;
        if (cut) cut->changes = std::move(std::get<message::Cut>(local).changes);
        tell_keeper(cut ? News{cut} : News{std::move(std::get<Ended>(local))});
        if (--own_->fetching > 0) return;
        for (News& drained : std::exchange(own_->drains, {})) tell_keeper(std::move(drained));
      },
      [this, own](Outpost::Loss loss) {
        if (!own.expired() && !outpost_.loss) outpost_.loss = std::move(loss);
      });
}

}  // namespace sakia::impl
