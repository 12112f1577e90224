#include "tests/simulation/server.hpp"

#include "tests/simulation/machine.hpp"

namespace sakia::impl::sim {

Server::Server(Machine& machine)
    : machine_{machine}, world_{machine.world}, policy_{machine.self, *this} {}

// Ownership.

void Server::see(std::shared_ptr<const ClusterView> view) {
  view_ = std::move(view);
  if (machine_.self.is_coordinator) step();
}

void Server::drain(Duration urgent_in) { urgent_at_ = uptime() + urgent_in; }

bool Server::is_sure() const { return has_app() && uptime() < app_->sure_until; }

OwnedAppState Server::state(const std::string& /*app*/) const {
  OwnedAppState state{.has_side_effects = app_->loaded.begin()->second.plan->has_side_effects(),
                      .can_store = world_.agenda.now >= world_.disk.away_until,
                      .calls = app_->callers.size() + app_->changes.size(),
                      .requests = app_->requests.size()};
  for (const StoredVersion& version : app_->rollout.record().versions) {
    state.versions[version.number] = version.hash;
  }
  if (!app_->keys.is_empty()) ++state.calls;
  if (app_->catalog && app_->is_leaving) state.calls += app_->catalog->delegates;
  return state;
}

Duration Server::longest_call(const std::string& /*app*/) const {
  Time oldest = world_.agenda.now;
  for (const auto& [request, caller] : app_->callers) oldest = std::min(oldest, caller.since);
  return world_.agenda.now - oldest;
}

void Server::step() {
  const Time next =
      world_.agenda.now + policy_.step({uptime(), *view_, machine_.lease, {}, urgent_at_});
  for (const OwnershipPolicy::Action& action : policy_.take_actions()) {
    std::visit([this](const auto& what) { carry_out(what); }, action.what);
  }
  if (next >= next_step_) return;
  machine_.at(next_step_ = next, [this, next] {
    if (next_step_ != next) return;
    next_step_ = never;
    step();
  });
}

void Server::carry_out(OwnershipPolicy::Take /*take*/) {
  after_round_trip([this] {
    const auto owner = world_.claim(machine_);
    if (!owner || !owner->is(machine_.self)) return policy_.on_failed("shop", uptime());
    after_round_trip([this, epoch = owner->epoch] { open_store(epoch); });
  });
}

void Server::open_store(Revision epoch) {
  Disk& disk = world_.disk;
  if (world_.agenda.now < disk.away_until || epoch < disk.epoch) {
    return policy_.on_failed("shop", uptime());
  }
  epoch_ = disk.epoch = epoch;
  take_over();
  policy_.on_taken("shop", epoch, uptime());
  step();
}

void Server::carry_out(OwnershipPolicy::Vouch vouch) {
  app_->sure_until = vouch.until;
  if (!is_sure()) return;
  for (const auto& [id, other] : world_.machines) {
    const bool is_rival = other.get() != &machine_ && other->server.is_sure();
    if (is_rival) world_.agenda.check(false, "two nodes answer for the app at once");
  }
  if (uptime() >= machine_.lease.valid_until()) ++world_.agenda.seen["answers without a lease"];
}

void Server::carry_out(OwnershipPolicy::Confirm /*confirm*/) {
  write([] {}, [this, asked_at = uptime()] { policy_.on_confirmed("shop", asked_at, true); });
}

void Server::carry_out(const OwnershipPolicy::Publish& publish) {
  machine_.at(world_.agenda.now + world_.latency(), [this, publish] {
    world_.list_versions(machine_, publish.epoch, publish.versions);
    policy_.on_published("shop", publish.epoch);
  });
}

void Server::carry_out(OwnershipPolicy::SetLeaving set) { app_->is_leaving = set.is_leaving; }

void Server::carry_out(const OwnershipPolicy::Close& close) {
  ++world_.agenda.seen[close.is_hand_over ? "hand-overs" : "dropped apps"];
  const bool cuts_calls_off = !app_->callers.empty() || !app_->keys.is_empty();
  world_.agenda.check(!close.is_hand_over || !cuts_calls_off, "a hand-over cuts a call off");
  epoch_ = 0;
  app_.reset();
  machine_.post(to_coordinator::Remove{"shop"});
}

void Server::carry_out(OwnershipPolicy::Release release) {
  // The journal stops first, so no write of this claim is on its way afterwards.
  machine_.at(std::max(last_write_, world_.agenda.now) + world_.latency(), [this, release] {
    world_.release(machine_, release.epoch) ? policy_.on_released("shop")
                                            : policy_.on_failed("shop", uptime());
  });
}

void Server::take_over() {
  ++world_.agenda.seen["take-overs"];
  Disk& disk = world_.disk;
  if (disk.record.versions.empty()) disk.record = {.name = "shop", .versions = {{1}}};
  constexpr int bits_for_deploys = 24;
  app_.emplace(App{Rollout{disk.record}, epoch_ << bits_for_deploys});
  if (!disk.versions.begin()->second->spec.collections.empty()) app_->catalog = read_collections();
  std::vector<std::uint64_t> versions;
  for (const StoredVersion& version : disk.record.versions) versions.push_back(version.number);
  Streams streams = disk.streams;
  streams.resuming = disk.running.size();
  install(disk.record, versions, std::move(streams));
  for (const auto& [request, running] : disk.running) {
    const auto version = app_->loaded.find(running.deployment);
    world_.agenda.check(version != app_->loaded.end(), "a request has outlived its version");
    if (version == app_->loaded.end()) return;
    if (running.checkpoints.newest()->delta) ++world_.agenda.seen["take-overs from deltas"];
    const Changes local =
        copy_of(Changes{.checkpoints = {running.checkpoints.whole()}}, version->second.store.get());
    app_->requests[request] = {running.deployment};
    start(running.deployment, local.checkpoints.front(), machine_.now() + limits::time_to_stop);
  }
}

std::shared_ptr<CollectionCatalog> Server::read_collections() {
  auto catalog =
      std::make_shared<CollectionCatalog>(std::make_shared<Arena>(machine_.collection_budget));
  for (const auto& [name, rows] : world_.disk.rows) {
    RowTable& table = catalog->tables.try_emplace(name, catalog->arena).first->second;
    for (const auto& [key, row] : rows) table.set(row);
  }
  catalog->has_history = true;
  catalog->is_sure = [this, epoch = epoch_] { return epoch_ == epoch && is_sure(); };
  catalog->delegable_version = [this, epoch = epoch_] {
    const bool is_steady = epoch_ == epoch && !app_->is_leaving && app_->rollout.candidate() == 0;
    return is_steady ? app_->rollout.current() : 0;
  };
  return catalog;
}

// The disk.

void Server::after_round_trip(std::function<void()> job) {
  machine_.at(world_.agenda.now + world_.latency(), [this, epoch = epoch_, job = std::move(job)] {
    if (epoch_ == epoch) job();
  });
}

void Server::write(std::function<void()> change, std::function<void()> stored) {
  if (!has_app()) return;
  last_write_ =
      std::max({last_write_, world_.disk.away_until, world_.agenda.now + world_.latency()});
  // It arrives even if the machine has died since.
  world_.agenda.at(last_write_,
                   [this, &world = world_, life = machine_.weak_from_this(), epoch = epoch_,
                    change = std::move(change), stored = std::move(stored)] {
                     const bool is_stale = epoch < world.disk.epoch;
                     if (is_stale) ++world.agenda.seen["writes with an old epoch"];
                     const bool is_refused = is_stale && world.setting.has_fence;
                     if (!is_refused) change();
                     if (life.expired()) return;
                     last_answer_ = std::max(last_answer_, world.agenda.now + world.latency());
                     machine_.at(last_answer_, [this, epoch, is_refused, stored] {
                       if (epoch_ != epoch) return;
                       if (!is_refused) return stored();
                       policy_.on_store_lost("shop");
                       step();
                     });
                   });
}

// Versions.

void Server::change(std::function<std::optional<StoredApp>()> propose,
                    std::function<void(StoredApp)> stored) {
  const auto pass_turn = [this] {
    app_->changes.pop_front();
    if (!app_->changes.empty()) std::function{app_->changes.front()}();
  };
  app_->changes.emplace_back([=, this] {
    std::optional<StoredApp> record;
    try {
      record = propose();
    } catch (const Refused&) {
      ++world_.agenda.seen["refused changes of traffic"];
    }
    if (!record) return pass_turn();
    write([&disk = world_.disk, record] { disk.store(*record); },
          [=] {
            stored(*record);
            pass_turn();
          });
  });
  if (app_->changes.size() == 1) std::function{app_->changes.front()}();
}

void Server::deploy(std::shared_ptr<const Plan> plan, std::uint32_t percent, bool is_faulty) {
  if (!takes_calls()) return;
  const std::uint64_t number = ++app_->last_version;
  const auto propose = [=, this] {
    write(
        [=, &disk = world_.disk] {
          disk.versions[number] = plan;
          if (is_faulty) disk.faulty.insert(number);
        },
        [] {});
    return app_->rollout.with_version({number, {}, machine_.now()}, {percent, 10min});
  };
  change(propose, [this, number](StoredApp record) {
    install(std::move(record), {number});
    world_.agenda.check(app_->rollout.newest() == number, "a deployed version has no traffic");
  });
}

void Server::promote(std::uint32_t percent) {
  if (!is_sure()) return;
  change([this, percent] { return app_->rollout.with_promotion({percent}, machine_.now()); },
         [this](StoredApp record) {
           ++world_.agenda.seen["promotions"];
           install(std::move(record));
         });
}

void Server::roll_back() {
  if (is_sure()) roll_back(std::nullopt);
}

void Server::roll_back(std::optional<std::uint64_t> failing) {
  const auto propose = [this, failing]() -> std::optional<StoredApp> {
    if (failing && app_->rollout.newest() != *failing) return std::nullopt;
    return app_->rollout.with_rollback({}, machine_.now());
  };
  change(propose, [this, failing](StoredApp record) {
    ++world_.agenda.seen[failing ? "rollbacks for errors" : "rollbacks"];
    const std::uint64_t before = app_->rollout.before_newest();
    install(std::move(record));
    world_.agenda.check(app_->rollout.newest() == before,
                        "a rollback has not given all traffic to the version before");
  });
}

void Server::install(StoredApp record, const std::vector<std::uint64_t>& added, Streams streams) {
  App& app = *app_;
  auto pins = std::exchange(app.pins, {});
  for (const std::uint64_t number : added) {
    const AppHandle& handle = app.loaded[number] = machine_.load(world_.disk.versions.at(number));
    for (const FunctionSpec& function : handle.plan->spec.functions) {
      app.rollout.add_entry(number, function.name);
    }
    pins[number] = pin(number);
  }
  Rollout& rollout = app.rollout;
  rollout.adopt(std::move(record));
  for (const std::uint64_t number : {rollout.current(), rollout.candidate(), rollout.previous()}) {
    if (number == 0) continue;
    world_.agenda.check(pins.contains(number), "a version that is not loaded has a role");
    app.pins[number] = pins[number];
  }
  for (const auto& [number, handle] : app.loaded) {
    const Controls controls{.is_standby =
                                number != rollout.current() && number != rollout.candidate()};
    machine_.post(
        to_coordinator::Tell{handle.id, event::Control{std::make_shared<Controls>(controls)}});
  }
  to_coordinator::Install install{{}, std::make_shared<Streams>(std::move(streams))};
  for (const StoredVersion& version : rollout.record().versions) {
    if (!pins.contains(version.number)) continue;
    install.versions.push_back({app.loaded.at(version.number).id, version.number, {}, app.catalog});
  }
  machine_.post(std::move(install));
}

Server::Pin Server::pin(std::uint64_t version) {
  return {new std::uint64_t{version},
          [this, life = machine_.weak_from_this(), epoch = epoch_](const std::uint64_t* number) {
            const std::unique_ptr<const std::uint64_t> owner{number};
            if (life.expired()) return;
            machine_.mail([this, epoch, version = *number] {
              if (epoch_ == epoch) retire(version);
            });
          }};
}

void Server::retire(std::uint64_t version) {
  const auto forget = [this, life = machine_.weak_from_this(), version, epoch = epoch_](void*) {
    if (life.expired() || epoch_ != epoch) return;
    change([this, version] { return app_->rollout.without({version}); },
           [this, version](StoredApp record) {
             app_->rollout.amend(std::move(record));
             app_->loaded.erase(version);
           });
  };
  machine_.post(to_coordinator::Retire{app_->loaded.at(version).id, {nullptr, forget}});
}

Server::Pin Server::pick_version() {
  const auto found = app_->pins.find(app_->rollout.pick());
  const bool is_loaded = found != app_->pins.end() && found->second;
  world_.agenda.check(is_loaded, "a request goes to a version that is not loaded");
  if (!is_loaded) return nullptr;
  if (found->first == app_->rollout.candidate()) ++world_.agenda.seen["calls to a candidate"];
  return found->second;
}

void Server::flush() {
  if (!has_app()) return;
  for (const auto& [version, held] : app_->pins) {
    machine_.post(to_coordinator::Tell{app_->loaded.at(version).id,
                                       event::Flush{1s, std::make_shared<bool>()}});
  }
}

// Requests.

void Server::submit(RequestId request, std::function<void()> accepted, const std::string& entry) {
  const Pin version = takes_calls() ? pick_version() : nullptr;
  if (!version) return;
  const auto reply = [this, request, accepted = std::move(accepted)](Answer<RequestId> answer) {
    const auto* started = std::get_if<RequestId>(&answer);
    if (started == nullptr) return;
    world_.agenda.check(*started == request && world_.disk.keys.contains(request),
                        "a call is answered with a request that is not stored under its key");
    accepted();
  };
  if (!app_->keys.arrive(to_string(request), {entry, {}, reply})) {
    return void(++world_.agenda.seen["calls that wait for their key"]);
  }
  const bool is_stored = world_.disk.keys.contains(request);
  after_round_trip([=, this] {
    if (world_.agenda.now < world_.disk.away_until) return settle_key(request, Refusal{});
    if (!is_stored) return store_call(request, entry, version);
    ++world_.agenda.seen["repeated calls"];
    settle_key(request, StoredKey{request, entry});
  });
}

void Server::store_call(RequestId request, const std::string& entry, const Pin& version) {
  AppStore& store = *app_->loaded.at(*version).store;
  const auto first = std::make_shared<const Checkpoint>(Checkpoint{
      .request = request, .calls = {{entry, {world_.shop.object(store, to_string(request))}}}});
  write(
      [&world = world_, request,
       copy = copy_of({.deployment = *version, .checkpoints = {first}}, nullptr)] {
        world.agenda.check(world.disk.keys.insert(request).second,
                           "a key has started two requests");
        world.disk.write(copy, world.agenda);
      },
      [=, this] {
        app_->requests[request] = {*version, entry};
        start(*version, first);
        settle_key(request, StoredKey{request, entry});
      });
}

void Server::settle_key(RequestId request, const Answer<StoredKey>& owner) {
  for (const auto& [reply, answer] : app_->keys.settle(to_string(request), owner)) reply(answer);
}

void Server::ask(RequestId request, const std::string& entry,
                 std::function<void(const Outcome&)> done) {
  const Pin version = takes_calls() ? pick_version() : nullptr;
  if (!version) return;
  app_->callers[request] = {world_.agenda.now, std::move(done)};
  start(*version,
        std::make_shared<const Checkpoint>(Checkpoint{.request = request, .calls = {{entry}}}));
}

void Server::start(std::uint64_t version, CheckpointPtr checkpoint, Time side_effects_from) {
  machine_.post(to_coordinator::StartRequest{app_->loaded.at(version).id,
                                             {std::move(checkpoint), {}, side_effects_from}});
}

void Server::tell(RequestId request, Event event) {
  if (!has_app() || !app_->requests.contains(request)) return;
  const auto version = app_->loaded.find(app_->requests.at(request).version);
  if (version != app_->loaded.end())
    machine_.post(to_coordinator::Tell{version->second.id, std::move(event)});
}

void Server::approve(RequestId request, std::function<void()> taken) {
  if (!has_app() || !app_->requests.contains(request)) return;
  AppStore& store = *app_->loaded.at(app_->rollout.current()).store;
  Shop& shop = world_.shop;
  const Put put{request, shop.bucket("gate"), {shop.object(store, "approved")}, "once"};
  const auto answer = [taken = std::move(taken)](const PutResult* result) {
    if (*std::unique_ptr<const PutResult>{result} == PutResult::taken) taken();
  };
  tell(request,
       event::PutInto{std::make_shared<Put>(put), {new PutResult{PutResult::try_again}, answer}});
}

void Server::on_ended(std::vector<Ended> ended) {
  if (!has_app()) return;
  std::erase_if(ended, [this](const Ended& end) {
    const auto caller = app_->callers.extract(end.outcome.request);
    if (caller) caller.mapped().done(end.outcome);
    return !caller.empty();
  });
  if (!ended.empty()) record({.ended = std::move(ended)}, [] {});
}

void Server::record(Changes changes, std::function<void()> stored) {
  if (!has_app()) return;
  const auto& callers = app_->callers;
  std::vector<Ended> answers;
  std::erase_if(changes.checkpoints, [&](auto& one) { return callers.contains(one->request); });
  std::erase_if(changes.ended, [&](const Ended& end) {
    if (callers.contains(end.outcome.request)) answers.push_back(end);
    return callers.contains(end.outcome.request);
  });
  std::vector<RequestId> ends;
  for (const Ended& ended : changes.ended) ends.push_back(ended.outcome.request);
  write([&w = world_, copy = copy_of(changes, nullptr)] { w.disk.write(copy, w.agenda); },
        [this, ends, answers, stored = std::move(stored)] {
          for (const RequestId request : ends) count_end(request);
          stored();
          on_ended(answers);
        });
}

void Server::count_end(RequestId request) {
  const auto ended = app_->requests.extract(request);
  if (!ended || ended.mapped().entry.empty()) return;
  const auto& [version, entry] = ended.mapped();
  const std::set<std::uint64_t>& faulty = world_.disk.faulty;
  const Rollout::End end{version, entry, machine_.now(), machine_.now(), faulty.contains(version)};
  // Each stands for many, since a watch needs more requests than one run has.
  for (std::uint64_t i = 0; i < 2 * ErrorWatch::least_failures; ++i) {
    if (!app_->rollout.count(end, {})) continue;
    world_.agenda.check(faulty.contains(app_->rollout.newest()), "a sound version is rolled back");
    roll_back(app_->rollout.newest());
  }
}

}  // namespace sakia::impl::sim
