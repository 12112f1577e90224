#include "tests/simulation/partitions/model/home.hpp"

#include "tests/simulation/partitions/model/coordinator.hpp"

namespace sakia::impl::sim::partitions {

Home::Home(const Seat& seat, PartitionId its_id, Stored stored)
    : Partition{seat, its_id},
      epoch_{seat.writer.epoch},
      record_{std::move(stored.record)},
      others_{std::move(stored.others)} {
  world_.note(others_.empty() ? "takeovers" : "takeovers beside other partitions");
  for (const RequestId request : stored.running) {
    if (!others_.contains(partition_of(request))) launch(request);
  }
  exchange([] {});
}

void Home::see(const PartitionRoster::Claims& claims) {
  if (is_closed()) return;
  const std::vector<PartitionId> orphans = roster_.see(claims, others_);
  for (const PartitionId partition : others_) {
    if (links_.contains(partition)) continue;
    RemoteFollower::Home home{epoch_, [this] { return host_.uptime(); },
                              [this] { return is_sure(); },
                              [this](Job job) { host_.after({}, std::move(job)); }};
    const NodeId node = claims.contains(partition) ? claims.at(partition) : NodeId{};
    links_[partition] = std::make_shared<Link>(
        Link{std::make_shared<RemoteFollower>(std::move(home), carrier_, node, partition)});
  }
  for (const PartitionId partition : orphans) adopt(partition);
  if (!is_ticking_) tick();
}

void Home::tick() {
  is_ticking_ = !links_.empty();
  if (!is_ticking_) return;
  if (host_.uptime() >= next_write_) {
    next_write_ = host_.uptime() + 1s;
    confirm([](bool) {});
  }
  exchange([] {});
  host_.after(limits::exchange_pause, [this] { tick(); });
}

void Home::change(std::uint64_t version, bool is_paused, Job answer) {
  if (!is_sure() || std::exchange(is_changing_, true)) return;
  StoredApp record = record_;
  record.versions = {{version}};
  record.controls.is_paused = is_paused;
  const auto finish = [this, answer = std::move(answer)] {
    if (!is_closed() || others_.empty() || !world_.waits_after_leaving) return answer();
    world_.note("changes that outlast their home");
    host_.after(GrantedLease::longest, answer);
  };
  writer_.add({.record = record}, [this, record, finish](Written how) {
    is_changing_ = false;
    if (how != Written::stored) return;
    record_ = record;
    exchange(finish);
  });
}

void Home::exchange(Job done) {
  const auto left = std::make_shared<std::size_t>(links_.size() + 1);
  const Job count = [left, done = std::move(done)] {
    if (--*left == 0) done();
  };
  for (const auto& [partition, link] : links_) exchange_with(link, count);
  set_terms({record_.versions.back().number, record_.controls.is_paused, true}, count);
}

void Home::exchange_with(const LinkPtr& link, Job done) {
  const std::uint64_t number = ++exchanges_;
  link->waiting[number] = std::move(done);
  const auto finish = [weak = std::weak_ptr{link}, number] {
    const LinkPtr held = weak.lock();
    if (!held || !held->waiting.contains(number)) return false;
    held->waiting.extract(number).mapped()();
    return true;
  };
  RemoteFollower& follower = *link->follower;
  const Duration left = std::max(*follower.terms_end() - host_.uptime(), Duration{});
  host_.after(left, [this, finish, left] {
    if (finish() && left > Duration{}) world_.note("followers that were waited out");
  });
  follower.exchange({.record = record_, .takes_calls = true},
                    [this, &follower, finish](const FollowerReport& report) {
                      if (!report.is_missing || follower.terms_end() <= host_.uptime()) finish();
                    });
}

void Home::send_terms(NodeId to, std::string terms, Reply<std::string> reply) {
  Coordinator& node = *world_.nodes.at(to);
  world_.network.ask<Answer<std::string>>(
      host_, node.host, "terms",
      [&node, terms = std::move(terms)](const auto& answer) { node.on_terms(terms, answer); },
      [reply = std::move(reply)](auto answer) { reply(answer.value_or(unavailable)); },
      limits::terms_time);
}

void Home::remove_link(PartitionId partition) {
  const LinkPtr link = links_.extract(partition).mapped();
  for (const auto& [number, done] : std::exchange(link->waiting, {})) done();
}

void Home::adopt(PartitionId partition) {
  if (is_closed()) return;
  world_.network.call(
      host_, world_.postgres.host, "adoptions",
      [this, partition] { return world_.postgres.close_partition(partition); },
      [this, partition](std::optional<bool> answer) {
        if (!answer) return adopt(partition);
        host_.after(limits::confirmed_time, [this, partition] { resume(partition); });
      });
}

void Home::resume(PartitionId partition) {
  const auto on_read = [this, partition](const std::optional<std::set<RequestId>>& running) {
    if (is_closed()) return;
    if (!running) return adopt(partition);
    world_.note("adoptions");
    for (const RequestId request : *running) {
      if (partition_of(request) != partition) continue;
      world_.note("adopted requests");
      launch(request);
    }
    check_rivals();
    roster_.on_adopted(partition, others_);
    remove_link(partition);
  };
  world_.network.call(
      host_, world_.postgres.host, "adoptions", [this] { return world_.postgres.running; },
      on_read);
}

void Home::close() {
  Partition::close();
  while (!links_.empty()) remove_link(links_.begin()->first);
}

}  // namespace sakia::impl::sim::partitions
