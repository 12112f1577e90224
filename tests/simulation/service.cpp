// What a server does on a machine: it owns the app, takes calls, and writes under its epoch.
#include "tests/simulation/machine.hpp"

namespace sakia::impl::sim {

void Machine::see(const ClusterView& view) {
  if (view.revision < seen_revision_) return;
  seen_revision_ = view.revision;
  const auto listed = view.members.find(self.name);
  if (lease.valid_until() != Duration::min() &&
      lease.standing(world.agenda.now.time_since_epoch()) != LeaseTerm::Standing::held &&
      (listed == view.members.end() || listed->second.incarnation != self.incarnation)) {
    world.kill(id);
    world.start(self);
    return;
  }
  const OwnershipMoves moves =
      plan_ownership(view, self, {"shop"}, has_app() ? Claims{{"shop", epoch_}} : Claims{});
  if (!moves.lost.empty() || !moves.hand_over.empty()) drop();
  for (const auto& [app, epoch] : moves.hand_over) world.release(*this, epoch);
  if (moves.claim.empty() || world.agenda.now < world.disk.away_until) return;
  const auto owner = world.claim(*this);
  // Writes from before a drop may still be on their way.
  if (owner && owner->is(self) && last_write_ < world.agenda.now) take_over(owner->epoch);
}

void Machine::take_over(Revision epoch) {
  ++world.agenda.seen["take-overs"];
  Disk& disk = world.disk;
  epoch_ = disk.epoch = epoch;
  const bool has_collections = !disk.versions.begin()->second->spec.collections.empty();
  if (has_collections) catalog_ = read_collections();
  keep::Install install{{}, std::make_shared<Streams>(disk.streams)};
  install.stored->resuming = disk.running.size();
  for (const auto& [number, plan] : disk.versions) {
    install.versions.push_back({(deployed_[number] = load(plan)).id, number, {}, catalog_});
  }
  keep(std::move(install));
  for (const auto& [request, running] : disk.running) {
    requests_[request] = running.deployment;
    const Changes local = copy_of(Changes{.checkpoints = {running.checkpoint}},
                                  deployed_.at(running.deployment).store.get());
    tell(request, event::Resume{local.checkpoints.front(), now() + limits::time_to_stop});
  }
  for (const auto& [number, plan] : disk.versions) {
    if (number != disk.versions.rbegin()->first) retire(number);
  }
}

std::shared_ptr<CollectionCatalog> Machine::read_collections() {
  auto catalog = std::make_shared<CollectionCatalog>(
      std::make_shared<Arena>(collection_budget, world.agenda.draw()));
  for (const auto& [name, rows] : world.disk.rows) {
    RowTable& table = catalog->tables.try_emplace(name, catalog->arena).first->second;
    for (const auto& [key, row] : rows) table.set(row);
  }
  catalog->has_history = true;
  catalog->is_sure = [this, epoch = epoch_] {
    return epoch_ == epoch && world.agenda.now.time_since_epoch() < lease.valid_until();
  };
  catalog->lendable = [this, epoch = epoch_] {
    return epoch_ == epoch && !deployed_.empty() ? deployed_.rbegin()->first : 0;
  };
  return catalog;
}

void Machine::edge_request(RequestId request, const std::string& entry,
                           std::function<void(EdgeOutcome)> done) {
  const auto sign = routing_tables->find("shop");
  if (!sign || !sign->is_served[sign->entry_named(entry).value_or(0)]) return;
  const auto answer = [life = weak_from_this(), endpoint = sign->endpoint,
                       done = std::move(done)](EdgeOutcome* visited) {
    const std::unique_ptr<EdgeOutcome> owner{visited};
    if (!life.expired()) done(std::move(*visited));
  };
  keep(keep::EdgeRequest{
      sign->endpoint->app.id,
      std::make_shared<const Checkpoint>(Checkpoint{.request = request, .calls = {{entry}}}),
      {new EdgeOutcome, answer}});
}

void Machine::drop() {
  if (std::exchange(epoch_, 0) == 0) return;
  deployed_.clear();
  requests_.clear();
  is_deploying_ = false;
  router.apply(keep::Remove{"shop"});
  turn();
}

void Machine::retire(std::uint64_t deployment) {
  const auto erase = [life = weak_from_this(), deployment, epoch = epoch_](void*) {
    const auto machine = life.lock();
    if (!machine || machine->epoch_ != epoch) return;
    machine->deployed_.erase(deployment);
    machine->write([&disk = machine->world.disk, deployment] { disk.versions.erase(deployment); },
                   [] {});
  };
  keep(keep::Retire{deployed_.at(deployment).id, {nullptr, erase}});
}

void Machine::write(std::function<void()> change, std::function<void()> stored) {
  if (!has_app()) return;
  last_write_ = std::max({last_write_, world.disk.away_until, world.agenda.now + world.latency()});
  // It arrives even if the machine has died since.
  world.agenda.at(last_write_, [&world = world, life = weak_from_this(), epoch = epoch_,
                                change = std::move(change), stored = std::move(stored)] {
    const bool is_stale = epoch < world.disk.epoch;
    if (is_stale) ++world.agenda.seen["writes with an old epoch"];
    const bool is_refused = is_stale && world.setting.has_fence;
    if (!is_refused) change();
    const auto machine = life.lock();
    if (!machine) return;
    machine->last_answer_ = std::max(machine->last_answer_, world.agenda.now + world.latency());
    machine->at(machine->last_answer_, [self = machine.get(), epoch, is_refused, stored] {
      if (self->epoch_ == epoch) is_refused ? self->drop() : stored();
    });
  });
}

void Machine::on_ended(std::vector<Ended> ended) {
  std::erase_if(ended, [this](const Ended& end) {
    const auto caller = passing_.extract(end.outcome.request);
    if (caller) caller.mapped()(end.outcome);
    return !caller.empty();
  });
  if (!ended.empty()) record({.ended = std::move(ended)}, [] {});
}

void Machine::record(Changes changes, std::function<void()> stored) {
  std::vector<Ended> answers;
  std::erase_if(changes.checkpoints, [this](auto& one) { return passing_.contains(one->request); });
  std::erase_if(changes.ended, [&](const Ended& end) {
    if (passing_.contains(end.outcome.request)) answers.push_back(end);
    return passing_.contains(end.outcome.request);
  });
  std::vector<RequestId> ends;
  for (const Ended& ended : changes.ended) ends.push_back(ended.outcome.request);
  write([&w = world, copy = copy_of(changes, nullptr)] { w.disk.write(copy, w.agenda); },
        [this, ends, answers, stored = std::move(stored)] {
          for (const RequestId request : ends) requests_.erase(request);
          stored();
          on_ended(answers);
        });
}

void Machine::ask(RequestId request, const std::string& entry,
                  std::function<void(const Outcome&)> done) {
  if (!has_app() || is_deploying_) return;
  passing_[request] = std::move(done);
  keep(keep::Tell{deployed_.rbegin()->second.id,
                  event::Resume{std::make_shared<const Checkpoint>(
                      Checkpoint{.request = request, .calls = {{entry}}})}});
}

void Machine::tell(RequestId request, Event event) {
  const auto found = requests_.find(request);
  if (found == requests_.end() || !deployed_.contains(found->second)) return;
  keep(keep::Tell{deployed_.at(found->second).id, std::move(event)});
}

void Machine::submit(RequestId request, std::function<void()> accepted, const std::string& entry) {
  if (!has_app() || is_deploying_) return;
  const Disk& disk = world.disk;
  // As an idempotency key has it. The answer says that the first call is stored.
  if (requests_.contains(request) || disk.running.contains(request) ||
      disk.results.contains(request)) {
    ++world.agenda.seen["repeated calls"];
    return write([] {}, std::move(accepted));
  }
  const auto& [number, app] = *deployed_.rbegin();
  const auto first = std::make_shared<const Checkpoint>(Checkpoint{
      .request = request, .calls = {{entry, {world.shop.object(*app.store, to_string(request))}}}});
  record({.deployment = number, .checkpoints = {first}}, std::move(accepted));
  requests_[request] = number;
  tell(request, event::Resume{first});
}

void Machine::approve(RequestId request, std::function<void()> taken) {
  if (!requests_.contains(request)) return;
  AppStore& store = *deployed_.rbegin()->second.store;
  const Put put{request, world.shop.bucket("gate"), {world.shop.object(store, "approved")}, "once"};
  const auto answer = [taken = std::move(taken)](const PutResult* result) {
    if (*std::unique_ptr<const PutResult>{result} == PutResult::taken) taken();
  };
  tell(request,
       event::PutInto{std::make_shared<Put>(put), {new PutResult{PutResult::try_again}, answer}});
}

void Machine::deploy(std::shared_ptr<const Plan> plan) {
  if (!has_app() || std::exchange(is_deploying_, true)) return;
  const std::uint64_t old = deployed_.rbegin()->first;
  write([&disk = world.disk, old, plan] { disk.versions[old + 1] = plan; },
        [this, old, plan] {
          is_deploying_ = false;
          const AppId app = (deployed_[old + 1] = load(plan)).id;
          keep(keep::Install{{{app, old + 1, {}, catalog_}}, std::make_shared<Streams>()});
          retire(old);
        });
}

void Machine::flush() {
  if (!has_app()) return;
  keep(keep::Tell{deployed_.rbegin()->second.id, event::Flush{1s, std::make_shared<bool>()}});
}

}  // namespace sakia::impl::sim
