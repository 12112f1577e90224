#include "tests/simulation/partitions/model/partition.hpp"

#include <span>

namespace sakia::impl::sim::partitions {

Partition::Partition(const Seat& seat, PartitionId its_id)
    : id{its_id},
      is_home{seat.writer.epoch != 0},
      world_{seat.world},
      host_{seat.host},
      writer_{seat.world, seat.host, seat.writer, seat.on_fenced},
      shards_(seat.shards) {
  world_.partitions.push_back(this);
}

bool Partition::is_sure() const { return !is_closed() && host_.uptime() < sure_until_; }

bool Partition::takes_calls(std::size_t shard) const {
  const Terms& held = shards_[shard].terms;
  return !is_leaving && is_sure() && held.takes_calls && host_.uptime() < held.end;
}

OwnedAppState Partition::state() const {
  return {.versions = {{terms().version, ""}},
          .has_side_effects = world_.has_side_effects,
          .can_store = !writer_.is_failing(),
          .calls = plain_calls_.size() + unstored_calls_,
          .requests = plain_calls_.size() + requests_.size(),
          .is_spread = true,
          .has_news = has_news_,
          .started = started_};
}

void Partition::vouch(Duration until) {
  const bool was_sure = is_sure();
  sure_until_ = until;
  if (!was_sure) check_rivals();
}

void Partition::check_rivals() const {
  if (!is_sure()) return;
  for (const Partition* other : world_.partitions) {
    if (other == this || !other->is_sure()) continue;
    const auto is_there = [other](RequestId one) { return other->requests_.contains(one); };
    world_.agenda.check(!is_home || !other->is_home, "two nodes answer as the home");
    world_.agenda.check(std::ranges::none_of(requests_, is_there),
                        "two nodes answer for one request");
  }
}

void Partition::confirm(std::function<void(bool)> done) {
  writer_.add({}, [done = std::move(done)](Written how) { done(how == Written::stored); });
}

void Partition::set_terms(const Terms& terms, const Job& done) {
  shards_.front().terms = terms;
  if (shards_.size() == 1) return done();
  Agenda& agenda = world_.agenda;
  const auto left = std::make_shared<std::size_t>(shards_.size() - 1);
  for (Shard& shard : std::span{shards_}.subspan(1)) {
    world_.network.sent["terms within a node"] += 2;
    const bool is_slow = world_.network.is_rough && agenda.one_in(200);
    if (is_slow) world_.note("slow shards");
    shard.last_arrival =
        std::max(shard.last_arrival, agenda.now + agenda.up_to(is_slow ? 500ms : Duration{100us}));
    host_.at(shard.last_arrival, [&shard, terms, left, done] {
      shard.terms = terms;
      if (--*left == 0) done();
    });
  }
}

void Partition::call(std::size_t shard, const Call& call, const Reply<RequestId>& reply) {
  if (!takes_calls(shard)) return reply(moved);
  const Terms& held = shards_[shard].terms;
  world_.agenda.check(held.version >= world_.least_version,
                      "a call gets an old version after a deploy was answered");
  world_.agenda.check(held.is_paused || !world_.is_paused,
                      "a call is let in to run after a pause was answered");
  world_.note(is_home ? "calls at a home" : "calls at a follower");
  if (shard > 0) world_.note("calls on a further shard");
  if (call.key.empty()) return held.is_paused ? reply(unavailable) : run_plain(shard, reply);
  if (writer_.is_failing()) return reply(unavailable);
  if (!shards_[shard].keys.arrive(call.key, {{}, {}, reply})) {
    return world_.note("calls that wait for their key");
  }
  ++unstored_calls_;
  look_up(shard, call.key);
}

RequestId Partition::next_id(std::size_t shard, bool is_durable) {
  ++started_;
  return {origin_in(id, shard, is_durable), ++shards_[shard].serial};
}

void Partition::note_news(std::size_t shard) {
  has_news_ = true;
  if (shard == 0 || std::exchange(is_news_due_, true)) return;
  host_.after(20ms, [this] {
    is_news_due_ = false;
    if (!is_closed_) set_terms(Terms{terms()}, [] {});
  });
}

void Partition::run_plain(std::size_t shard, const Reply<RequestId>& reply) {
  const RequestId request = next_id(shard, false);
  plain_calls_[request] = reply;
  host_.after(world_.agenda.up_to(200ms), [this, request, shard] {
    note_news(shard);
    if (const auto caller = plain_calls_.extract(request)) caller.mapped()(request);
  });
}

void Partition::look_up(std::size_t shard, const std::string& key) {
  const auto read = [&keys = world_.postgres.keys, key] {
    return keys.contains(key) ? keys.at(key) : RequestId{};
  };
  const auto on_read = [this, shard, key](std::optional<RequestId> owner) {
    if (!owner) return settle(shard, key, unavailable);
    if (*owner != RequestId{}) {
      if (partition_of(*owner) != id) world_.note("repeats of another partition's key");
      return settle(shard, key, StoredKey{*owner});
    }
    const RequestId request = next_id(shard, true);
    writer_.add({.start = request, .key = key}, [this, shard, key, request](Written how) {
      if (how == Written::key_is_taken) return look_up(shard, key);
      if (how == Written::failed) return settle(shard, key, unavailable);
      launch(request, shard);
      settle(shard, key, StoredKey{request});
    });
  };
  world_.network.call(host_, world_.postgres.host, "look-ups", read, on_read);
}

void Partition::settle(std::size_t shard, const std::string& key, const Answer<StoredKey>& owner) {
  --unstored_calls_;
  const bool is_in_doubt = std::holds_alternative<Refusal>(owner) && !is_sure();
  for (const auto& [reply, answer] : shards_[shard].keys.settle(key, is_in_doubt ? moved : owner)) {
    reply(answer);
  }
}

void Partition::launch(RequestId request, std::size_t shard) {
  if (is_closed_ || !requests_.insert(request).second) return;
  Agenda& agenda = world_.agenda;
  host_.after(agenda.up_to(agenda.one_in(5) ? world_.longest_request : 20ms), [=, this] {
    if (is_closed_) return;
    writer_.add({.end = request}, [=, this](Written how) {
      if (how == Written::stored) requests_.erase(request);
      note_news(shard);
    });
  });
}

void Partition::close() {
  is_closed_ = true;
  requests_.clear();
  world_.agenda.check(!world_.is_planned || plain_calls_.size() + unstored_calls_ == 0,
                      "a planned move cuts a call off");
  for (const auto& [request, reply] : std::exchange(plain_calls_, {})) reply(unavailable);
}

void Partition::leave(Job done) {
  close();
  writer_.stop(std::move(done));
}

}  // namespace sakia::impl::sim::partitions
