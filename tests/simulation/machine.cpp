// A machine's thread, its coordinator's actor, and its `Peers`.
#include "tests/simulation/machine.hpp"

namespace sakia::impl::sim {

Machine::Machine(World& around, Member member)
    : world{around},
      self{std::move(member)},
      id{self.incarnation},
      budget{world.setting.store_size, 0, {}, world.setting.overflow_size},
      checkpoint_coordinator_{
          &server, [this](CoordinatorCall call) { post(std::move(call)); },
          [this, born = now()] { return born + (now() - born) * world.setting.replication_haste; },
          ~self.incarnation},
      router{{.cluster = {.self = id,
                          .is_worker = self.is_worker,
                          .ride_size = Shop::ride_size,
                          .placer = world.setting.has_tree
                                        ? std::make_shared<RandomPlacer>(world.agenda)
                                        : nullptr,
                          .backlog = std::make_shared<SimulatedBacklog>(
                              world.backlogs[self.name],
                              [this](std::function<void()> job) {
                                at(world.agenda.now + world.latency(), std::move(job));
                              }),
                          .routing_tables = routing_tables},
              .executors = self.is_worker ? world.setting.executors : 0,
              .seed = world.agenda.draw(),
              .now = [this] { return now(); },
              .wake = [this] { wake(); },
              .post = [this](CoordinatorCall call) { post(std::move(call)); },
              .collection_budget = collection_budget},
             checkpoint_coordinator_} {
  router.connect(*this);
}

void Machine::at(Time time, std::function<void()> job) {
  world.agenda.at(time, [life = weak_from_this(), job = std::move(job)]() mutable {
    const auto machine = life.lock();
    if (!machine) return;
    machine->is_frozen() ? machine->backlog_.push_back(std::move(job)) : job();
  });
}

void Machine::mail(std::function<void()> job) {
  last_mail_ = std::max(last_mail_, world.agenda.now + world.agenda.up_to(10us));
  at(last_mail_, std::move(job));
}

void Machine::set_alarm(Time& alarm, Time time, std::function<void()> job) {
  if (time >= alarm) return;
  alarm = time;
  at(std::max(time, now() + 1us) - skew_, std::move(job));
}

void Machine::wake() {
  mail([this] { turn(); });
}

void Machine::see(std::shared_ptr<const ClusterView> view) {
  if (view->revision < seen_revision_) return;
  seen_revision_ = view->revision;
  const auto listed = view->members.find(self.name);
  if (lease.valid_until() != Duration::min() &&
      lease.standing(world.agenda.now.time_since_epoch()) != LeaseTerm::Standing::held &&
      (listed == view->members.end() || listed->second.incarnation != self.incarnation)) {
    world.kill(id);
    world.start(self);
    return;
  }
  server.see(std::move(view));
}

void Machine::edge_request(RequestId request, const std::string& entry, OutcomeHandler done) {
  const auto table = routing_tables->find("shop");
  if (!table || !table->is_served[table->entry_named(entry).value_or(0)]) return;
  const auto on_end = [life = weak_from_this(), endpoint = table->endpoint,
                       done = std::move(done)](Outcome outcome) {
    if (!life.expired()) done(std::move(outcome));
  };
  const Checkpoint first{.request = request, .calls = {{entry}}};
  post(to_coordinator::StartRequest{table->endpoint->app.id,
                                    {std::make_shared<const Checkpoint>(first), on_end}});
}

void Machine::freeze(Duration duration) {
  if (is_frozen()) return;
  frozen_since_ = world.agenda.now;
  *has_frozen = true;
  world.agenda.after(duration, [life = weak_from_this()] {
    const auto machine = life.lock();
    if (!machine) return;
    machine->frozen_since_ = never;
    for (const auto& job : std::exchange(machine->backlog_, {})) job();
  });
}

bool Machine::has_frozen_for(Duration duration) const {
  return is_frozen() && world.agenda.now - frozen_since_ >= duration;
}

void Machine::post(CoordinatorCall call) {
  mail([this, call = std::move(call)] {
    router.apply(call);
    turn();
  });
}

void Machine::turn() {
  router.begin_turn();
  for (auto& [app, handler, outcome] : std::exchange(checkpoint_coordinator_.answers, {})) {
    if (handler) handler(std::move(outcome));
  }
  for (const auto& [app, done] : std::exchange(checkpoint_coordinator_.unloads, {})) {
    router.remove(app);
    versions_.erase(app);
  }
  for (const auto& [app, cause] : std::exchange(router.losses, {})) lose(app, cause);
  for (to_coordinator::Retire& retire : std::exchange(router.retires, {})) post(std::move(retire));
  for (auto& [app, events] : router.take_events()) {
    Version& version = versions_.at(app);
    if (!version.actors) {
      version.actors = std::make_shared<Actors>(*this, version.app);
      version.actors->listen();
    }
    version.actors->tell_engine(std::move(events));
  }
  for (const auto& [app, in_cluster] : router.end_turn()) {
    if (const auto& actors = versions_.at(app).actors) actors->hear(*in_cluster);
  }
  world.agenda.check(!router.overlooks_a_version(), "a turn overlooks a version with work");
  set_alarm(alarm_, router.next_timer(), [this] {
    if (alarm_ > now()) return;
    alarm_ = never;
    turn();
  });
}

void Machine::lose(AppId app, const std::string& cause) {
  const auto found = versions_.find(app);
  if (found == versions_.end()) return;
  ++world.agenda.seen[cause.starts_with("an object") ? "lost objects" : "restarts"];
  router.lose(app, cause);
  found->second.actors.reset();
}

void Machine::crash_actors() {
  mail([this] {
    for (const auto& [app, version] : versions_) lose(app, "its actors crashed");
    turn();
  });
}

AppHandle Machine::load(std::shared_ptr<const Plan> plan) {
  AppHandle app{AppId{++app_count_}, std::move(plan), std::make_shared<AppStore>(budget)};
  if (!app.plan->spec.collections.empty())
    app.access = std::make_shared<CollectionAccess>(app.plan);
  router.load(app);
  versions_[app.id] = {app, std::make_shared<Actors>(*this, app)};
  versions_[app.id].actors->listen();
  return app;
}

void Machine::load(CodeName name, std::function<void(std::variant<LoadedCode, std::string>)> done) {
  at(world.agenda.now + world.agenda.up_to(50ms), [this, name, done] {
    const auto found = world.disk.versions.find(name.deployment);
    if (found == world.disk.versions.end() || (world.setting.is_rough && world.agenda.one_in(20))) {
      return done("");
    }
    done(LoadedCode{load(found->second)});
  });
}

void Machine::offer(OfferId offer, const std::shared_ptr<const Block>& block) {
  offers_[offer] = block;
}

void Machine::overflow(OfferId offer, Payload bytes, std::function<void(std::string)> done) {
  const bool fails = world.setting.is_rough && world.agenda.one_in(20);
  if (!fails) world.overflowed[{id, offer}] = bytes.bytes();
  ++world.agenda.seen["overflows"];
  at(world.agenda.now + world.latency(), [=] { done(fails ? "PostgreSQL is away" : ""); });
}

void Machine::withdraw(OfferId offer) {
  offers_.erase(offer);
  world.overflowed.erase({id, offer});
}

std::optional<std::string> Machine::read(ByteSource source) {
  if (!world.can_reach(id, source.owner)) return std::nullopt;
  if (source.has_overflowed) {
    const auto found = world.overflowed.find({source.owner, source.offer});
    return found == world.overflowed.end() ? std::nullopt : std::optional{found->second};
  }
  const auto& offers = world.find(source.owner)->offers_;
  const auto found = offers.find(source.offer);
  const auto block = found == offers.end() ? nullptr : found->second.lock();
  if (!block) return std::nullopt;
  return std::string{Payload{block, block->extent().offset, block->extent().size}.bytes()};
}

void Machine::fetch(ByteSource source, std::uint64_t offset, std::uint64_t size,
                    std::shared_ptr<AppStore> into,
                    std::function<void(std::variant<Payload, FetchFailure>)> done) {
  ++world.agenda.seen["fetches"];
  const Duration wait = world.can_reach(id, source.owner) ? world.latency() : 1s;
  at(world.agenda.now + wait, [=, this] {
    for (auto [next, end] = copies_.equal_range(source.offer); next != end; ++next) {
      const Copy& copy = next->second;
      const auto block = copy.store.lock() == into ? copy.block.lock() : nullptr;
      if (!block || copy.offset > offset || copy.offset + copy.size < offset + size) continue;
      ++world.agenda.seen["shared fetches"];
      return done(Payload{block, block->extent().offset + offset - copy.offset, size});
    }
    const auto bytes = read(source);
    if (!bytes || (world.setting.is_rough && world.agenda.one_in(500))) {
      ++world.agenda.seen["failed fetches"];
      return done(FetchFailure{false, "it is gone"});
    }
    const Payload made = into->copy(bytes->substr(offset, size));
    copies_.emplace(source.offer, Copy{into, made.block(), offset, size});
    done(made);
  });
}

std::string Machine::differences() const {
  for (const auto& [app, version] : versions_) {
    const auto& replica_store = version.app.access->replica_store();
    for (const auto& [name, rows] : world.disk.rows) {
      const Replica* replica = replica_store ? replica_store->find(name) : nullptr;
      if (replica == nullptr) continue;
      if (replica_store->is_cut_off()) return "an orphan stays";
      std::size_t count = 0;
      for (const auto& [key, row] : rows) {
        count += row.value ? 1 : 0;
        const auto found = replica->stable.find(key);
        if (row.value ? found != *row.value : found.has_value())
          return "a replica differs in " + name;
      }
      if (count != replica->stable.count()) return "a replica has a stray key in " + name;
    }
  }
  return {};
}

std::string Machine::leftovers() const {
  const ClusterCounts counts = router.counts();
  const auto first = world.overflowed.lower_bound({id, {}});
  std::string text;
  for (const auto& [what, count] : std::map<std::string, std::uint64_t>{
           {"objects", budget.census->objects},
           {"bytes", budget.memory->taken + budget.overflow->taken},
           {"offers", offers_.size()},
           {"overflowed", first != world.overflowed.end() && first->first.first == id},
           {"kept", counts.kept_objects},
           {"remote work", counts.guest_invocations + counts.guest_requests},
           {"requests", checkpoint_coordinator_.active_requests()},
           {"old versions", versions_.size() - std::min(versions_.size(), world.disk.roles())}}) {
    if (count > 0) text += " " + std::to_string(count) + " " + what;
  }
  return text;
}

}  // namespace sakia::impl::sim
