#include "actors/service/shard_parts.hpp"

#include "net/async/posted_back.hpp"
#include "net/run_on.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {

ShardParts::ShardParts(CommonParts& shared, ServicePools& pools, std::vector<ShardAddress>& all,
                       ShardParts* first)
    : common{shared}, addresses{all}, home{first}, context{common.options, common.cluster,
                                                           common.clock,   phase,
                                                           common.scratch, common.secrets,
                                                           *node,          strand,
                                                           pools.readers,  pools.builders,
                                                           pools.admin} {
  all.push_back({strand, child_host, std::bind_front(&ShardParts::holds, this)});
  const auto& cluster = common.options.node.cluster;
  if (home != nullptr && (!cluster || cluster->is_worker)) home->followers.add_shard(*this);
}

std::unique_ptr<Node> ShardParts::make_node() {
  NodeOptions own = common.options.node;
  own.clock = common.clock.clock();
  own.most_firings = common.options.app_requests;
  // The node calls these only once it has a version, and so after all parts are made.
  own.recorder = &recorder;
  own.gates = &gates;
  own.secrets = std::bind_front(&SecretTable::values_for, &common.secrets);
  own.on_span = std::bind_front(&RequestRecorder::on_span, &recorder);
  own.on_start = std::bind_front(&RequestRecorder::on_start, &recorder);
  return home == nullptr ? std::make_unique<Node>(std::move(own))
                         : std::make_unique<Node>(*home->node, std::move(own));
}

SlotExchange::Hooks ShardParts::slot_hooks() {
  return {
      .exchange_now = [this](const ServedAppPtr& app) { followers.on_change(app->name()); },
      .exchange_soon = [this](const ServedAppPtr& app) { followers.on_news(app->slot->number); },
      .on_closed = [this](const ServedAppPtr& app) { groups.on_closed(app); },
      .former_attempts_until =
          [this](const auto& app) { return gates.former_attempts_until(app); }};
}

void ShardParts::exchange(FollowerTerms terms, std::function<void(FollowerReport)> done) {
  strand.post([this, terms = std::move(terms),
               answer = posted_back(home->strand, std::move(done))]() mutable {
    following.on_terms(std::move(terms), std::move(answer));
  });
}

void ShardParts::enter(ServicePhase next) {
  run_on(node->loop(), [this, next] {
    phase = next;
    requests.release_all();
  });
}

bool ShardParts::is_at_rest() const {
  const Status status = node->status();
  const auto has_no_backlog = [](const auto& entry) {
    return entry.second->journal.backlog() == 0;
  };
  const auto has_no_calls = [](const auto& entry) {
    return entry.second->admitted->unstored + entry.second->visits->count == 0;
  };
  return status.invocations_queued + status.invocations_running == 0 && deployer.is_idle() &&
         puts.is_idle() && requests.rewrites().empty() &&
         std::ranges::all_of(apps.storages(), has_no_backlog) &&
         std::ranges::all_of(apps.all(), has_no_calls);
}

bool ShardParts::takes_calls(std::string_view app) const {
  if (home == nullptr) return true;
  const ServedAppPtr found = apps.find(app);
  return found && found->takes_calls();
}

bool ShardParts::holds(RequestId id) const {
  return (home == nullptr && !apps.follows_app_of(id)) || requests.holds(id);
}

std::size_t ShardParts::shard_of(RequestId id) const {
  const std::size_t shard = impl::shard_of(id);
  return shard < addresses.size() ? shard : 0;
}

}  // namespace sakia::impl
