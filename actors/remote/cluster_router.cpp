#include "actors/remote/cluster_router.hpp"

#include "actors/remote/codec.hpp"

namespace sakia::impl {
namespace {

/// Once its node is in touch again, an orphan has so long to be replaced. Its app may be gone.
constexpr Duration orphan_patience = std::chrono::seconds{10};

}  // namespace

Relay::Relay(RelayOptions options, Keeper& keeper) : post_{std::move(options)}, keeper_{keeper} {
  keeper_.place_with([this](AppId app, const Checkpoint& checkpoint) {
    Site* found = site(app);
    return found == nullptr ? HomeId::own : found->place(checkpoint);
  });
}

Relay::~Relay() {
  post_.peers = nullptr;
  post_.sessions.clear();
}

void Relay::disconnect() {
  post_.takes_work = false;
  while (!post_.sessions.empty()) on_down(post_.sessions.begin()->first, "this node is leaving");
  post_.peers = nullptr;
}

void Relay::take_no_work() {
  post_.takes_work = false;
  post_.wake();
}

Site* Relay::site(AppId app) {
  const auto found = sites_.find(app);
  return found == sites_.end() ? nullptr : &found->second;
}

Site& Relay::site_for(const AppHandle& app) {
  return sites_.try_emplace(app.id, post_, app).first->second;
}

void Relay::load(const AppHandle& app) {
  keeper_.load(app.id, app.plan, app.access);
  site_for(app);
}

void Relay::apply(KeeperCall call) {
  const auto begin = [this](auto& asked) {
    Site* found = site(asked.app);
    if (found != nullptr && found->outlet() != nullptr) found->outlet()->begin(std::move(asked));
  };
  if (auto* visit = std::get_if<keep::Visit>(&call)) return begin(*visit);
  if (auto* start = std::get_if<keep::Start>(&call)) return begin(*start);
  const auto* install = std::get_if<keep::Install>(&call);
  const auto installed = install == nullptr ? std::vector<Deployment>{} : install->versions;
  keeper_.apply(std::move(call), post_.now());
  for (const auto& [app, number, hash, deposit] : installed) {
    Site* found = site(app);
    if (found == nullptr || found->branches() != nullptr) continue;
    const VersionId id{post_.draw()};
    known_[id] = app;
    found->coordinate(id, keeper_, vaults_, {found->name(), number, hash});
  }
}

void Relay::hear(AppId from, std::vector<News> news) {
  Site* found = site(from);
  if (found == nullptr) return;
  if (Outlet* outlet = found->outlet()) outlet->sift(news);
  if (Tenant* tenant = found->tenant()) return tenant->hear(std::move(news));
  if (Branches* branches = found->branches()) return branches->hear(std::move(news));
}

void Relay::lose(AppId app, const std::string& cause) {
  Site* found = site(app);
  if (found == nullptr) return;
  found->lose(cause);
  if (found->tenant() == nullptr) keeper_.lose(app, cause, post_.now());
}

std::vector<Event> Relay::take_events(AppId app) {
  Site* found = site(app);
  if (found == nullptr) return {};
  return found->tenant() != nullptr ? found->take_events() : keeper_.take_events(app, post_.now());
}

void Relay::remove(AppId app) {
  if (const auto gone = sites_.extract(app)) known_.erase(gone.mapped().id());
}

void Relay::close(AppId app) {
  retires.push_back({app, sites_.at(app).tenant()->take_files()});
  remove(app);
}

void Relay::on_up(NodeId peer, bool is_worker) {
  post_.sessions[peer] = {is_worker};
  post_.wake();
  for (auto& [app, each] : sites_) {
    if (!post_.takes_work) each.find_workers();
    Outlet* outlet = each.outlet();
    if (outlet != nullptr && outlet->is_orphan()) outlet->give_up_at(post_.now() + orphan_patience);
  }
}

void Relay::on_down(NodeId peer, const std::string& reason) {
  post_.end_session(peer);
  post_.breakers.erase(peer);
  std::erase_if(opening_, [&](const auto& entry) { return entry.second.first == peer; });
  vaults_.on_down(peer);
  for (auto next = sites_.begin(); next != sites_.end();) {
    auto& [app, each] = *next++;
    each.on_down(peer, reason);
    if (each.tenant() == nullptr || each.tenant()->coordinator() != peer) continue;
    known_.erase(each.id());
    if (!each.become_orphan()) close(AppId{app});
  }
}

void Relay::on_message(NodeId peer, std::string_view message) {
  Bundle bundle = unpack_bundle(message);
  std::uint64_t& last = post_.sessions.at(peer).last_bundle;
  if (bundle.number <= last) return;
  last = bundle.number;
  post_.wake();
  for (Frame& frame : bundle.frames) {
    const auto known = known_.find(frame.version);
    if (known == known_.end()) {
      on_stray(peer, frame);
    } else if (const AppId app = known->second; sites_.at(app).on_frame(peer, std::move(frame))) {
      close(app);
    }
  }
}

void Relay::reply(NodeId to, VersionId version, const Message& message) {
  post_.send(to, {version, pack_message(message).bytes});
}

void Relay::on_stray(NodeId from, const Frame& frame) {
  Message message = unpack_message(frame.message, {});
  if (auto* note = std::get_if<Note>(&message)) {
    vaults_.hear(from, frame.version, std::move(*note));
  } else if (const auto* asked = std::get_if<message::Open>(&message)) {
    open(from, frame.version, *asked);
  } else if (std::holds_alternative<message::Close>(message)) {
    opening_.erase(frame.version);
  } else if (const auto* run = std::get_if<message::Run>(&message)) {
    reply(from, frame.version, message::Declined{run->errand});
    reply(from, frame.version, message::Room{no_room});
  } else if (is_kept_by_sender(message)) {
    message::Forget forget;
    for (const WireObject& object : frame.objects) {
      if (object.offer) forget.blocks.push_back(object.offer->stretch.block);
    }
    if (!forget.blocks.empty()) reply(from, frame.version, std::move(forget));
  }
}

void Relay::open(NodeId from, VersionId version, const message::Open& asked) {
  if (!post_.takes_work) return reply(from, version, message::CannotLoad{});
  const std::pair load{from, post_.draw()};
  opening_[version] = load;
  post_.peers->load(asked.code, [this, life = std::weak_ptr{life_}, version, asked,
                                 load](std::variant<LoadedCode, std::string> result) {
    if (life.expired()) return;
    post_.wake();
    const auto found = opening_.find(version);
    const bool is_wanted = found != opening_.end() && found->second == load;
    if (is_wanted) opening_.erase(found);
    auto* loaded = std::get_if<LoadedCode>(&result);
    if (loaded == nullptr) {
      if (is_wanted) reply(load.first, version, message::CannotLoad{std::get<1>(result)});
    } else if (is_wanted) {
      known_[version] = loaded->handle.id;
      site_for(loaded->handle).rent(version, load.first, vaults_, asked, std::move(loaded->files));
    } else {
      retires.push_back({loaded->handle.id, std::move(loaded->files)});
    }
  });
}

void Relay::begin_turn() {
  post_.begin_turn();
  vaults_.advance();
  keeper_.advance(post_.now());
  for (auto next = sites_.begin(); next != sites_.end();) {
    auto& [app, each] = *next++;
    if (each.outlet() != nullptr && each.outlet()->is_done()) {
      close(AppId{app});
      continue;
    }
    auto loss = each.take_loss();
    if (!loss) continue;
    hear(app, std::move(loss->culprits));
    losses.emplace_back(app, std::move(loss->cause));
  }
}

bool Relay::end_turn() {
  for (auto& [app, home, event] : std::exchange(keeper_.for_branches, {})) {
    if (Site* found = site(app)) found->branches()->tell(home, std::move(event));
  }
  const Time now = post_.now();
  bool needs_dispatch = false;
  for (auto& [app, each] : sites_) {
    each.advance(now);
    needs_dispatch = needs_dispatch || each.needs_dispatch();
  }
  post_.end_turn();
  return needs_dispatch;
}

Time Relay::next_timer() const {
  Time next = std::min(keeper_.next_timer(), vaults_.next_timer());
  for (const auto& [app, each] : sites_) next = std::min(next, each.next_timer());
  return next;
}

ClusterCounts Relay::counts() const {
  ClusterCounts all = post_.counts;
  all.backlog = vaults_.delivering();
  all.resumptions = keeper_.resumptions();
  for (const auto& [app, each] : sites_) each.add_to(all);
  return all;
}

}  // namespace sakia::impl
