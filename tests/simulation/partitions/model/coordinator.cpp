#include "tests/simulation/partitions/model/coordinator.hpp"

#include "net/etcd/rendezvous.hpp"

namespace sakia::impl::sim::partitions {
namespace {

constexpr Duration drain_time = 30s;

}  // namespace

Coordinator::Coordinator(World& world, std::size_t machine, std::size_t its_shards)
    : host{world.agenda, machine},
      self{"node-" + std::to_string(machine), world.agenda.draw() | 1},
      shards{its_shards},
      world_{world} {
  world.nodes[NodeId{self.incarnation}] = this;
  join();
}

// Membership.

void Coordinator::join() {
  const auto on_answer = [this, asked_at = host.uptime()](std::optional<bool> has_joined) {
    if (has_joined != true) return host.after(250ms, [this] { join(); });
    lease_.renew(asked_at, Etcd::time_to_live);
    world_.etcd.watch(host, std::bind_front(&Coordinator::see, this));
    host.after(lease_.next_renewal() - host.uptime(), [this] { renew(); });
  };
  ask_etcd(
      "claims", [this] { return world_.etcd.join(self); }, on_answer);
}

void Coordinator::renew() {
  const auto on_answer = [this, asked_at = host.uptime()](std::optional<bool> is_alive) {
    if (is_alive == false) {
      world_.note("nodes that find their lease lost");
      if (home != nullptr) home->close();
      return world_.restart(*this);
    }
    if (is_alive) lease_.renew(asked_at, Etcd::time_to_live);
    host.after(std::max(lease_.next_renewal() - host.uptime(), Duration{}), [this] { renew(); });
  };
  ask_etcd(
      "leases", [this] { return world_.etcd.renew(self); }, on_answer);
}

void Coordinator::see(Etcd::View view) {
  if (view_ && view_->revision >= view->revision) return;
  view_ = std::move(view);
  on_change();
}

void Coordinator::await_view(Revision revision, Job job) {
  if (view_->revision >= revision) return job();
  host.after(5ms, [this, revision, job = std::move(job)] { await_view(revision, job); });
}

void Coordinator::drain() {
  urgent_at_ = host.uptime() + drain_time / 2;
  ask_etcd(
      "claims", [this] { return world_.etcd.set_draining(self); },
      [this](auto /*is_known*/) { end_once_drained(); });
}

void Coordinator::end_once_drained() {
  const bool is_idle =
      ownership_.is_idle() && following_.followed().empty() && forwarded_calls_ == 0;
  const bool is_late = host.uptime() >= *urgent_at_ + drain_time / 2;
  if (!is_idle && !is_late) return host.after(5ms, [this] { end_once_drained(); });
  world_.agenda.check(is_idle || !world_.is_planned, "a drain does not end");
  world_.note("nodes that have left");
  ask_etcd(
      "claims", [this] { return world_.etcd.leave(self); }, [](auto /*has_left*/) {});
  host.is_dead = true;
}

// The gateway.

void Coordinator::call(const Call& call, const Reply<RequestId>& reply) {
  if (home == nullptr && view_->facts.at(app).is_spread && traffic_.count(app, host.uptime())) {
    on_change();
  }
  ++forwarded_calls_;
  const Reply<RequestId> finish = [this, reply](const Answer<RequestId>& answer) {
    --forwarded_calls_;
    reply(answer);
  };
  serve(call, [this, call, finish](const Answer<RequestId>& answer) {
    const auto* refusal = std::get_if<Refusal>(&answer);
    if (refusal == nullptr || refusal->kind != Refusal::Kind::moved) return finish(answer);
    forward(call, {}, finish);
  });
}

void Coordinator::forward(const Call& call, RetryBackoff backoff, const Reply<RequestId>& reply) {
  const auto on_answer = [=, this, begun = host.uptime()](std::optional<Answer<RequestId>> answer) {
    const auto* refusal = answer ? std::get_if<Refusal>(&*answer) : nullptr;
    const bool has_moved = refusal != nullptr && refusal->kind == Refusal::Kind::moved;
    if (answer ? !has_moved : call.key.empty()) return reply(answer.value_or(unavailable));
    RetryBackoff paced = backoff;
    const auto next = paced.next_try(begun, host.uptime());
    if (!next) return reply(unavailable);
    if (!backoff.has_begun()) world_.note("calls that a gateway holds");
    host.after(*next - host.uptime(), [=, this] { forward(call, paced, reply); });
  };
  const auto owner = view_->owners.find(app);
  if (owner == view_->owners.end()) return on_answer(moved);
  Coordinator& to = *world_.nodes.at(NodeId{owner->second.incarnation});
  world_.network.ask<Answer<RequestId>>(
      host, to.host, "forwarded calls", [&to, call](const auto& answer) { to.serve(call, answer); },
      on_answer);
}

void Coordinator::serve(const Call& call, const Reply<RequestId>& reply) {
  Partition* partition = home != nullptr ? static_cast<Partition*>(home) : follower;
  if (partition == nullptr) return reply(moved);
  const std::size_t shard = world_.agenda.below(shards);
  if (partition->takes_calls(shard) && host.uptime() >= lease_.valid_until()) {
    world_.note("calls let in without a lease");
  }
  partition->call(shard, call, reply);
}

void Coordinator::on_terms(std::string_view bytes, const Reply<std::string>& reply) {
  follower != nullptr ? follower->on_terms(bytes, reply) : reply(moved);
}

// The policies' steps.

OwnedAppState Coordinator::state(const std::string& /*app*/) const { return home->state(); }

void Coordinator::on_change() {
  has_changed_ = true;
  step_after({});
}

void Coordinator::step_after(Duration delay) {
  const Duration time = host.uptime() + delay;
  if (time >= next_step_) return;
  next_step_ = time;
  host.after(delay, [this, time] {
    if (next_step_ == time) step();
  });
}

void Coordinator::step() {
  next_step_ = Duration::max();
  const Duration now = host.uptime();
  const bool has_changed = std::exchange(has_changed_, false) || urgent_at_;
  const bool is_at_rest = !has_changed && ownership_.is_at_rest(now, lease_);
  if (home != nullptr && !is_at_rest) {
    PartitionRoster::Claims claims;
    for (const FollowerClaim* claim : view_->followers_of(app)) {
      claims[claim->partition] = NodeId{claim->incarnation};
    }
    home->see(claims);
  }
  const auto carry_all_out = [this](const auto& actions) {
    for (const auto& action : actions) {
      std::visit([this](const auto& what) { this->carry_out(what); }, action.what);
    }
  };
  std::set<std::string> busy = traffic_.take_busy();
  if (ownership_.has_claim(app)) busy.clear();
  step_after(following_.step({now, *view_, lease_, std::move(busy), urgent_at_.has_value()}));
  carry_all_out(following_.take_actions());
  if (is_at_rest) {
    if (home != nullptr) home->vouch(lease_.valid_until());
    return;
  }
  step_after(ownership_.step({now, *view_, lease_, {}, urgent_at_, following_.followed()}));
  carry_all_out(ownership_.take_actions());
  world_.agenda.check(home == nullptr || follower == nullptr, "a node is home and follower");
}

PartitionId Coordinator::draw_partition() {
  return partition_of({world_.agenda.draw() | std::uint64_t{1} << 63U});
}

// As the home.

void Coordinator::carry_out(OwnershipPolicy::Take /*take*/) {
  ask_etcd(
      "claims", [this] { return world_.etcd.claim(self); },
      [this](std::optional<Revision> epoch) {
        if (epoch.value_or(0) == 0) return fail_home();
        await_view(*epoch, [this, epoch] { open_home(*epoch); });
      });
}

void Coordinator::open_home(Revision epoch) {
  ask_postgres(
      [this, epoch] { return world_.postgres.open_home(epoch); },
      [this, epoch](auto is_open) { is_open.value_or(false) ? load_home(epoch) : fail_home(); });
}

void Coordinator::load_home(Revision epoch) {
  const auto on_read = [this, epoch, view = view_,
                        opened_at = host.uptime()](std::optional<Home::Stored> stored) {
    if (!stored) return fail_home();
    for (const FollowerClaim* claim : view->followers_of(app)) {
      stored->others.insert(claim->partition);
    }
    const auto on_fenced = [this] {
      ownership_.on_store_lost(app);
      on_change();
    };
    auto loaded = std::make_unique<Home>(Partition::Seat{world_, host, shards, {epoch}, on_fenced},
                                         draw_partition(), std::move(*stored));
    home = loaded.get();
    kept_.push_back(std::move(loaded));
    ownership_.on_taken(app, epoch, opened_at);
    on_change();
  };
  const Postgres& postgres = world_.postgres;
  ask_postgres(
      [&postgres] {
        return Home::Stored{postgres.record, postgres.running, postgres.open};
      },
      on_read);
}

void Coordinator::fail_home() {
  ownership_.on_failed(app, host.uptime());
  on_change();
}

void Coordinator::carry_out(OwnershipPolicy::Vouch vouch) { home->vouch(vouch.until); }

void Coordinator::carry_out(OwnershipPolicy::Confirm /*confirm*/) {
  home->confirm(std::bind_front(&OwnershipPolicy::on_confirmed, &ownership_, app, host.uptime()));
}

void Coordinator::carry_out(const OwnershipPolicy::Publish& publish) {
  ask_etcd(
      "claims",
      [this, publish] { return world_.etcd.list(publish.epoch, publish.versions, publish.facts); },
      [this, epoch = publish.epoch](auto /*revision*/) { ownership_.on_published(app, epoch); });
}

void Coordinator::carry_out(OwnershipPolicy::SetLeaving set) { home->is_leaving = set.is_leaving; }

void Coordinator::carry_out(const OwnershipPolicy::Close& close) {
  world_.note(close.is_hand_over ? "homes handed over" : "homes dropped");
  if (world_.is_planned) {
    const ClusterView& view = world_.etcd.view;
    const std::string_view next = first_node(app, view.candidates());
    world_.agenda.check(close.is_hand_over, "a home is dropped with no fault");
    world_.agenda.check(std::ranges::count(view.followers_of(app), next, &FollowerClaim::node) == 0,
                        "the home moves while the next one's partition does");
  }
  home->close();
}

void Coordinator::carry_out(OwnershipPolicy::Release release) {
  const Job give_back = [this, release] {
    home = nullptr;
    ask_etcd(
        "claims", [this, release] { return world_.etcd.release(release.epoch); },
        [this](std::optional<Revision> answer) {
          if (!answer) return fail_home();
          ownership_.on_released(app);
          on_change();
        });
  };
  home != nullptr ? home->leave(give_back) : give_back();
}

// As a follower.

void Coordinator::carry_out(FollowPolicy::Follow /*follow*/) {
  const PartitionId partition = draw_partition();
  ask_etcd(
      "claims", [this, partition] { return world_.etcd.claim_partition(self, partition); },
      [this, partition](std::optional<Revision> claimed) {
        if (claimed.value_or(0) == 0) return fail_partition();
        await_view(*claimed, [this, partition] { open_partition(partition); });
      });
}

void Coordinator::open_partition(PartitionId partition) {
  const auto owner = view_->owners.find(app);
  const Revision least_epoch = owner != view_->owners.end() ? owner->second.epoch : view_->revision;
  const auto on_opened = [this, partition, least_epoch](std::optional<bool> is_open) {
    if (is_open != true || lease_.standing(host.uptime()) != LeaseTerm::Standing::held) {
      return fail_partition();
    }
    const auto on_fenced = [this, partition] {
      following_.on_store_lost(partition);
      on_change();
    };
    auto opened = std::make_unique<Follower>(
        Partition::Seat{world_, host, shards, {0, partition}, on_fenced}, least_epoch);
    follower = opened.get();
    kept_.push_back(std::move(opened));
    following_.on_opened(app, partition, host.uptime());
    on_change();
  };
  ask_postgres([this, partition] { return world_.postgres.open_partition(partition); }, on_opened);
}

void Coordinator::fail_partition() {
  following_.on_failed(app, host.uptime());
  on_change();
}

void Coordinator::carry_out(FollowPolicy::Vouch vouch) { follower->vouch(vouch.until); }

void Coordinator::carry_out(FollowPolicy::Confirm /*confirm*/) {
  follower->confirm(
      std::bind_front(&FollowPolicy::on_confirmed, &following_, follower->id, host.uptime()));
}

void Coordinator::carry_out(FollowPolicy::Leave /*leave*/) { follower->is_leaving = true; }

void Coordinator::carry_out(const FollowPolicy::Close& close) {
  world_.note(close.loss.empty() ? "partitions handed over" : "partitions dropped");
  if (world_.is_planned) {
    const bool is_next_home = first_node(app, world_.etcd.view.candidates()) == self.name;
    world_.agenda.check(close.loss.empty() && (urgent_at_ || is_next_home),
                        "a bystander's partition moves");
  }
  follower->close();
}

void Coordinator::carry_out(FollowPolicy::Release release) {
  const Job give_back = [this, release] {
    follower = nullptr;
    ask_etcd(
        "claims", [this, release] { return world_.etcd.release_partition(release.partition); },
        [this](std::optional<Revision> answer) {
          if (!answer) return fail_partition();
          following_.on_released(app, host.uptime());
          on_change();
        });
  };
  follower != nullptr ? follower->leave(give_back) : give_back();
}

}  // namespace sakia::impl::sim::partitions
