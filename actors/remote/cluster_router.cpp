#include "actors/remote/cluster_router.hpp"

#include "core/answer.hpp"
#include "core/log.hpp"

namespace sakia::impl {
namespace {

/// Once its node is in touch again, an orphan has so long to be replaced. Its app may be gone.
constexpr Duration orphan_patience = std::chrono::seconds{10};

}  // namespace

ClusterRouter::ClusterRouter(ClusterRouterOptions options,
                             CheckpointCoordinator& checkpoint_coordinator)
    : outbox_{std::move(options)}, checkpoint_coordinator_{checkpoint_coordinator} {
  outbox_.recorder = checkpoint_coordinator_.recorder();
  checkpoint_coordinator_.place_with([this](AppId app, const Checkpoint& checkpoint) {
    ClusterVersion* found = cluster_version(app);
    return found == nullptr ? OwnerId::own : found->place(checkpoint);
  });
}

ClusterRouter::~ClusterRouter() {
  outbox_.peers = nullptr;
  outbox_.sessions.clear();
}

void ClusterRouter::disconnect() {
  outbox_.takes_work = false;
  activate_all();
  while (!outbox_.sessions.empty())
    on_down(outbox_.sessions.begin()->first, "this node is leaving");
  outbox_.peers = nullptr;
}

void ClusterRouter::take_no_work() {
  outbox_.takes_work = false;
  activate_all();
  outbox_.wake();
}

ClusterVersion* ClusterRouter::find(AppId app) {
  const auto found = cluster_versions_.find(app);
  return found == cluster_versions_.end() ? nullptr : &found->second;
}

ClusterVersion* ClusterRouter::cluster_version(AppId app) {
  ClusterVersion* found = find(app);
  if (found != nullptr) outbox_.active_versions.insert(app);
  return found;
}

void ClusterRouter::activate_all() {
  for (const auto& [app, each] : cluster_versions_) outbox_.active_versions.insert(app);
}

ClusterVersion& ClusterRouter::cluster_version_for(const AppHandle& app) {
  outbox_.active_versions.insert(app.id);
  return cluster_versions_.try_emplace(app.id, outbox_, app).first->second;
}

void ClusterRouter::load(const AppHandle& app) {
  checkpoint_coordinator_.load(app.id, app.plan, app.access, app.store);
  cluster_version_for(app);
}

LocalCallHandler* ClusterRouter::local_calls_of(AppId app) {
  ClusterVersion* found = cluster_version(app);
  return found == nullptr ? nullptr : found->local_calls();
}

void ClusterRouter::start_here(to_coordinator::StartRequest& call) {
  const Outcome unanswered{.request = call.start.checkpoint->request,
                           .state = Outcome::State::failed,
                           .loss = Outcome::Loss::not_begun};
  // The last owner of `outcome` may be a fetch that the network drops, so `end` goes by way of the
  // mailbox. It answers even if that has closed.
  auto outcome = answer_with(
      unanswered, [life = std::weak_ptr{life_}, post = outbox_.options.post, app = call.app,
                   end = answer_with(unanswered, std::move(call.start.on_end))](Outcome result) {
        *end = std::move(result);
        if (!life.expired()) post(to_coordinator::Answer{app, [end](const Outcome&) {}, {}});
      });
  LocalCallHandler* handler = local_calls_of(call.app);
  if (handler != nullptr) handler->begin(std::move(call.start.checkpoint), std::move(outcome));
}

void ClusterRouter::apply(PeerEvent& event) {
  try {
    if (auto* received = std::get_if<PeerEvent::Received>(&event.what)) {
      on_received(*received);
    } else if (auto* connected = std::get_if<PeerEvent::Connected>(&event.what)) {
      connect(*(port_ = std::move(connected->peers)));
    } else if (const auto* up = std::get_if<PeerEvent::Up>(&event.what)) {
      on_up(up->peer, up->is_worker);
    } else if (const auto* down = std::get_if<PeerEvent::Down>(&event.what)) {
      if (outbox_.is_up(down->peer)) on_down(down->peer, down->reason);
    } else if (const auto* finished = std::get_if<PeerEvent::Finished>(&event.what)) {
      (*finished)();
    } else {
      disconnect();
    }
  } catch (const std::exception& error) {
    log(LogLevel::error, std::string{"news of another node was lost: "} + error.what());
  }
}

void ClusterRouter::on_received(PeerEvent::Received& received) {
  const NodeId peer = received.peer;
  if (!outbox_.is_up(peer)) return;  // The session is ending, as below.
  try {
    on_message(peer, std::move(received.message));
  } catch (const std::exception& error) {
    const std::string reason = std::string{"a message from it was lost: "} + error.what();
    outbox_.peers->end_session(peer, reason);
    on_down(peer, reason);
  }
}

void ClusterRouter::apply(CoordinatorCall call) {
  if (auto* network = std::get_if<to_coordinator::FromNetwork>(&call))
    return apply(*network->event);
  if (std::holds_alternative<to_coordinator::TakeNoWork>(call)) return take_no_work();
  if (auto* start = std::get_if<to_coordinator::StartRequest>(&call);
      start != nullptr && start->start.on_end) {
    return start_here(*start);
  }
  if (auto* store = std::get_if<to_coordinator::StoreCall>(&call)) {
    if (LocalCallHandler* handler = local_calls_of(store->app)) handler->begin(std::move(*store));
    return;
  }
  const auto* install = std::get_if<to_coordinator::Install>(&call);
  const auto installed = install == nullptr ? std::vector<Deployment>{} : install->versions;
  checkpoint_coordinator_.apply(std::move(call), outbox_.now());
  for (const auto& [app, number, hash, catalog] : installed) {
    ClusterVersion* found = cluster_version(app);
    if (found == nullptr || found->shard_manager() != nullptr) continue;
    const VersionId id{outbox_.draw()};
    known_[id] = app;
    found->coordinate(id, checkpoint_coordinator_, replication_transport_,
                      {found->name(), number, hash});
  }
}

void ClusterRouter::hear(AppId from, std::vector<News> news) {
  ClusterVersion* found = cluster_version(from);
  if (found == nullptr) return;
  if (found->remote_shard() != nullptr) found->count_ends(news);
  if (LocalCallHandler* local_calls = found->local_calls()) local_calls->sift(news);
  if (RemoteShard* remote_shard = found->remote_shard()) return remote_shard->hear(std::move(news));
  if (RemoteShardManager* shard_manager = found->shard_manager())
    return shard_manager->hear(std::move(news));
}

void ClusterRouter::lose(AppId app, const std::string& cause) {
  ClusterVersion* found = cluster_version(app);
  if (found == nullptr) return;
  found->lose(cause);
  if (found->remote_shard() == nullptr) checkpoint_coordinator_.lose(app, cause, outbox_.now());
}

std::vector<std::pair<AppId, std::vector<Event>>> ClusterRouter::take_events() {
  std::vector<std::pair<AppId, std::vector<Event>>> all;
  const auto add = [&](AppId app, std::vector<Event> events) {
    if (!events.empty()) all.emplace_back(app, std::move(events));
  };
  for (const AppId app : checkpoint_coordinator_.active_versions()) {
    ClusterVersion* found = find(app);
    if (found != nullptr && found->remote_shard() == nullptr)
      add(app, checkpoint_coordinator_.take_events(app, outbox_.now()));
  }
  // A version activates only itself, so the set stays as it is.
  for (const AppId app : outbox_.active_versions) {
    ClusterVersion* found = find(app);
    if (found != nullptr && found->remote_shard() != nullptr) add(app, found->take_events());
  }
  return all;
}

void ClusterRouter::remove(AppId app) {
  if (const auto gone = cluster_versions_.extract(app)) known_.erase(gone.mapped().id());
  timers_.set(app, never);
}

void ClusterRouter::close(AppId app) {
  retires.push_back({app, cluster_versions_.at(app).remote_shard()->take_files()});
  remove(app);
}

void ClusterRouter::on_up(NodeId peer, bool is_worker) {
  outbox_.sessions[peer] = {is_worker};
  activate_all();
  outbox_.wake();
  for (auto& [app, each] : cluster_versions_) {
    if (!outbox_.takes_work) each.find_workers();
    LocalCallHandler* local_calls = each.local_calls();
    if (local_calls != nullptr && local_calls->is_orphan())
      local_calls->give_up_at(outbox_.now() + orphan_patience);
  }
}

void ClusterRouter::on_down(NodeId peer, const std::string& reason) {
  outbox_.end_session(peer);
  outbox_.breakers.erase(peer);
  std::erase_if(opening_, [&](const auto& entry) { return entry.second.first == peer; });
  replication_transport_.on_down(peer);
  activate_all();
  for (auto next = cluster_versions_.begin(); next != cluster_versions_.end();) {
    auto& [app, each] = *next++;
    each.on_down(peer, reason);
    if (each.remote_shard() == nullptr || each.remote_shard()->coordinator() != peer) continue;
    known_.erase(each.id());
    if (!each.become_orphan()) close(AppId{app});
  }
}

void ClusterRouter::on_message(NodeId peer, PeerMessage message) {
  PeerOutbox::Session& session = outbox_.sessions.at(peer);
  if (message.envelope.number <= session.last_received) return;
  session.last_received = message.envelope.number;
  if (const auto* slots = std::get_if<message::FreeSlots>(&message.body))
    session.load = slots->node_load;
  outbox_.wake();
  const auto known = known_.find(message.envelope.version);
  if (known == known_.end()) return on_stray(peer, message);
  const AppId app = known->second;
  if (cluster_version(app)->on_message(peer, message)) close(app);
}

void ClusterRouter::reply(NodeId to, VersionId version, Message message) {
  outbox_.send(to, {std::move(message), {version}});
}

void ClusterRouter::on_stray(NodeId from, PeerMessage& stray) {
  auto& [message, envelope] = stray;
  if (auto* note = std::get_if<Note>(&message)) {
    replication_transport_.hear(from, envelope.version, std::move(*note));
  } else if (const auto* asked = std::get_if<message::Open>(&message)) {
    open(from, envelope.version, *asked);
  } else if (std::holds_alternative<message::Close>(message)) {
    opening_.erase(envelope.version);
  } else if (const auto* run = std::get_if<message::Run>(&message)) {
    reply(from, envelope.version, message::Declined{run->task_id});
    reply(from, envelope.version, message::FreeSlots{no_free_slots, outbox_.load.tell(from)});
  } else if (is_kept_by_sender(message)) {
    message::Forget forget;
    for (const WireObject& object : envelope.objects) {
      if (object.locator) forget.blocks.push_back(object.locator->range.block);
    }
    if (!forget.blocks.empty()) reply(from, envelope.version, std::move(forget));
  }
}

void ClusterRouter::open(NodeId from, VersionId version, const message::Open& asked) {
  if (!outbox_.takes_work) return reply(from, version, message::CannotLoad{});
  const std::pair load{from, outbox_.draw()};
  opening_[version] = load;
  outbox_.peers->load(asked.code, [this, life = std::weak_ptr{life_}, version, asked,
                                   load](std::variant<LoadedCode, std::string> result) {
    if (life.expired()) return;
    outbox_.wake();
    const auto found = opening_.find(version);
    const bool is_wanted = found != opening_.end() && found->second == load;
    if (is_wanted) opening_.erase(found);
    auto* loaded = std::get_if<LoadedCode>(&result);
    if (loaded == nullptr) {
      if (is_wanted) reply(load.first, version, message::CannotLoad{std::get<1>(result)});
    } else if (is_wanted) {
      known_[version] = loaded->handle.id;
      cluster_version_for(loaded->handle)
          .open_remote_shard(version, load.first, replication_transport_, asked,
                             std::move(loaded->files));
    } else {
      retires.push_back({loaded->handle.id, std::move(loaded->files)});
    }
  });
}

void ClusterRouter::begin_turn() {
  outbox_.begin_turn();
  replication_transport_.advance();
  const Time now = outbox_.now();
  checkpoint_coordinator_.advance(now);
  if (has_tree_ != outbox_.has_tree()) {
    has_tree_ = !has_tree_;
    activate_all();
  }
  for (const AppId app : timers_.take_due(now)) outbox_.active_versions.insert(app);
  // A copy, since a loss may activate other versions.
  for (const AppId app : boost::container::flat_set<AppId>{outbox_.active_versions}) {
    ClusterVersion* version = find(app);
    if (version == nullptr) continue;
    if (version->local_calls() != nullptr && version->local_calls()->is_done()) {
      close(app);
    } else if (auto loss = version->take_loss()) {
      hear(app, std::move(loss->culprits));
      losses.emplace_back(app, std::move(loss->cause));
    }
  }
}

const std::vector<std::pair<AppId, ClusterVersion*>>& ClusterRouter::end_turn() {
  for (auto& [app, owner, event] : std::exchange(checkpoint_coordinator_.for_remote_shards, {})) {
    if (ClusterVersion* found = cluster_version(app))
      found->shard_manager()->tell(owner, std::move(event));
  }
  visited_.clear();
  for (const AppId app : outbox_.active_versions) {
    if (ClusterVersion* version = find(app)) visited_.emplace_back(app, version);
  }
  outbox_.active_versions.clear();
  const Time now = outbox_.now();
  for (const auto& [app, version] : visited_) {
    version->advance(now);
    timers_.set(app, version->next_timer());
    if (version->has_news()) outbox_.active_versions.insert(app);
  }
  for (const NodeId node : outbox_.load.advance(now))
    reply(node, {}, message::FreeSlots{.node_load = outbox_.load.tell(node)});
  outbox_.end_turn();
  return visited_;
}

Time ClusterRouter::next_timer() const {
  return std::min({checkpoint_coordinator_.next_timer(), replication_transport_.next_timer(),
                   timers_.next(), outbox_.load.next_timer()});
}

ClusterCounts ClusterRouter::counts() const {
  ClusterCounts all = outbox_.counts;
  all.backlog = replication_transport_.delivering();
  all.resumptions = checkpoint_coordinator_.resumptions();
  return all;
}

bool ClusterRouter::overlooks_a_version() const {
  return std::ranges::any_of(cluster_versions_, [this](const auto& entry) {
    const auto& [app, version] = entry;
    return !outbox_.active_versions.contains(app) &&
           (version.has_news() || version.next_timer() < timers_.time_of(app));
  });
}

}  // namespace sakia::impl
