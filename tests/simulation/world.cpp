#include "tests/simulation/world.hpp"

#include "tests/simulation/machine.hpp"

namespace sakia::impl::sim {

World::~World() {
  machines.clear();
  agenda.clear();
}

Machine* World::find(NodeId id) {
  const auto found = machines.find(id);
  return found == machines.end() ? nullptr : found->second.get();
}

Machine& World::start(Member member) {
  member.incarnation = agenda.draw() | 1;
  member.is_draining = false;
  const auto machine = std::make_shared<Machine>(*this, member);
  machines[machine->id] = machine;
  return *machine;
}

void World::kill(NodeId id) {
  for (const auto& [other, machine] : machines) break_session(id, other);
  machines.erase(id);
}

bool World::can_reach(NodeId a, NodeId b) const {
  const auto is_there = [&](NodeId id) {
    const auto found = machines.find(id);
    return found != machines.end() && !found->second->is_frozen() && !found->second->is_cut_off;
  };
  return is_there(a) && is_there(b) && !partitions.contains(std::minmax(a, b));
}

Duration World::latency() {
  return 30us + agenda.up_to(setting.is_rough && agenda.one_in(100) ? 300ms : 50us);
}

void World::send(NodeId from, NodeId to, std::vector<PeerMessage> batch) {
  ++messages;
  ++messages_at[from];
  ++messages_at[to];
  Session& session = sessions_.at(std::minmax(from, to));
  Machine* target = find(to);
  if (session.number == 0 || target == nullptr) return void(++agenda.seen["lost messages"]);
  const auto deliver_at = [&](Time time, PeerMessage message) {
    target->at(time, [this, target, from, message = std::move(message), &session,
                      number = session.number]() mutable {
      if (session.number != number) return void(++agenda.seen["lost messages"]);
      target->router.on_message(from, std::move(message));
    });
  };
  Time& arrival = session.last_arrival[from < to ? 0 : 1];
  for (PeerMessage& message : batch) {
    agenda.note(std::to_string(message.body.index()) + " " +
                std::to_string(message.envelope.number));
    // One write mostly arrives in one piece.
    if (&message == &batch.front() || (setting.is_rough && agenda.one_in(10))) {
      arrival = std::max(arrival, agenda.now + latency());
    }
    if (setting.is_rough && agenda.one_in(50)) {
      ++agenda.seen["repeated messages"];
      deliver_at(arrival + latency(), message);  // So it may come after later messages.
    }
    deliver_at(arrival, std::move(message));
  }
}

void World::break_session(NodeId a, NodeId b) {
  const auto found = sessions_.find(std::minmax(a, b));
  if (found == sessions_.end() || std::exchange(found->second.number, 0) == 0) return;
  Session& session = found->second;
  for (const auto& [self, peer] : {std::pair{a, b}, std::pair{b, a}}) {
    const Time time = agenda.now + 1ms + agenda.up_to(agenda.one_in(2) ? 2s : 1ms);
    session.free_at = std::max(session.free_at, time);
    Machine* machine = find(self);
    machine->at(time, [machine, peer = peer] { machine->router.on_down(peer, "it is silent"); });
  }
}

void World::tend(Machine& a, Machine& b) {
  Session& session = sessions_[{a.id, b.id}];
  const auto is_wanted = [&](const Machine& machine) {
    const auto listed = view.members.find(machine.self.name);
    return listed != view.members.end() && listed->second.incarnation == machine.self.incarnation;
  };
  const bool is_silent = a.has_frozen_for(2s) || b.has_frozen_for(2s);
  if (is_silent || a.is_cut_off || b.is_cut_off || partitions.contains({a.id, b.id})) {
    return break_session(a.id, b.id);
  }
  if (session.number != 0 || session.free_at >= agenda.now || !can_reach(a.id, b.id)) return;
  if (!is_wanted(a) || !is_wanted(b)) return;
  session.number = ++session_count_;
  a.router.on_up(b.id, b.self.is_worker);
  b.router.on_up(a.id, a.self.is_worker);
}

void World::tend() {
  tend_leases();
  for (auto a = machines.begin(); a != machines.end(); ++a) {
    for (auto b = std::next(a); b != machines.end(); ++b) tend(*a->second, *b->second);
  }
}

void World::tend_leases() {
  constexpr Duration lease_time = 2500ms;
  if (agenda.now < etcd_away_until) {
    for (auto& [name, end] : leases_) end = agenda.now + lease_time;
    return;
  }
  const Revision before = view.revision;
  for (const auto& [id, machine] : machines) {
    if (!can_reach(id, id)) continue;
    const Member& self = machine->self;
    if (!machine->has_joined && view.members.emplace(self.name, self).second) {
      machine->has_joined = true;
      ++view.revision;
    }
    const auto listed = view.members.find(self.name);
    if (listed == view.members.end() || listed->second.incarnation != self.incarnation) continue;
    leases_[self.name] = agenda.now + lease_time;
    machine->lease.renew(agenda.now.time_since_epoch(), 2s);
  }
  std::erase_if(leases_, [&](const auto& lease) {
    if (lease.second > agenda.now) return false;
    view.members.erase(lease.first);
    std::erase_if(view.owners, [&](auto& owner) { return owner.second.node == lease.first; });
    ++view.revision;
    return true;
  });
  if (view.revision != before || agenda.one_in(2)) publish();
}

void World::publish() {
  const auto shared = std::make_shared<const ClusterView>(view);
  for (const auto& [id, machine] : machines) {
    if (!can_reach(id, id)) continue;
    machine->at(agenda.now + latency(), [to = machine.get(), shared] { to->see(shared); });
  }
}

std::optional<AppOwner> World::claim(const Machine& by) {
  const auto listed = view.members.find(by.self.name);
  if (agenda.now < etcd_away_until || by.is_cut_off || listed == view.members.end() ||
      listed->second.incarnation != by.self.incarnation) {
    return std::nullopt;
  }
  if (!view.owners.contains("shop")) {
    view.owners["shop"] = {by.self.name, by.self.incarnation, ++view.revision};
  }
  return view.owners["shop"];
}

bool World::release(const Machine& by, Revision epoch) {
  if (agenda.now < etcd_away_until || by.is_cut_off) return false;
  view.revision += std::erase_if(view.owners, [&](auto& o) { return o.second.epoch == epoch; });
  return true;
}

void World::list_versions(const Machine& by, Revision epoch, const AppVersions& versions) {
  if (agenda.now < etcd_away_until || by.is_cut_off) return;
  const auto owner = view.owners.find("shop");
  if (owner == view.owners.end() || owner->second.epoch != epoch) return;
  view.apps["shop"] = versions;
  ++view.revision;
}

void World::set_draining(NodeId id) {
  const auto listed = view.members.find(find(id)->self.name);
  if (listed == view.members.end()) return;
  listed->second.is_draining = true;
  ++view.revision;
}

}  // namespace sakia::impl::sim
