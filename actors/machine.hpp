#pragma once

#include <sakia/status.hpp>
#include "actors/buckets/fake_clock_pool.hpp"
#include "actors/buckets/watched_pool.hpp"
#include "actors/context.hpp"
#include "actors/coordinator/coordinator_actor.hpp"
#include "core/limits.hpp"

#include <caf/actor_system_config.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <string>

namespace sakia::impl {

/// Owns a node's shards and their one CAF system. A shard that has stopped keeps its place, since
/// another may be in the middle of waking its loop, and its counts stay in the sums. Thread-safe.
class Machine {
 public:
  /// With its first shard.
  explicit Machine(NodeOptions options)
      : context_{options},
        shards_{std::make_unique<NodeContext>(std::move(options), context_, 0)},
        config_{*shards_[0]} {
    // Actors that users' bucket actors have spawned may never end by themselves.
    system_.await_actors_before_shutdown(false);
    start(0);
  }

  NodeContext& add_shard(NodeOptions options) {
    const std::lock_guard lock{adding_};
    const std::uint32_t number = count_;
    if (number == limits::shards) {
      throw UsageError{"at most " + std::to_string(limits::shards) + " shards are possible"};
    }
    shards_.at(number) = std::make_unique<NodeContext>(std::move(options), context_, number);
    start(number);
    for (std::uint32_t other = 0; other <= number; ++other) {
      const auto share = [&loop = shard(other).loop, number] { loop.share_cores(number + 1); };
      caf::anon_send(coordinator_of(other), CoordinatorCall{to_coordinator::Job{share}});
    }
    return shard(number);
  }

  [[nodiscard]] NodeContext& shard(std::uint32_t number) const { return *shards_.at(number); }
  [[nodiscard]] const CoordinatorActor& coordinator_of(std::uint32_t number) const {
    return coordinators_.at(number);
  }
  [[nodiscard]] const MachineContext& context() const { return context_; }
  caf::actor_system& system() { return system_; }
  AppId new_app_id() { return AppId{++app_count_}; }

  /// Whether this is the thread of any shard.
  [[nodiscard]] bool is_own_thread() const {
    return std::ranges::any_of(std::span{shards_}.first(count_),
                               [](const auto& shard) { return shard->loop.is_current(); });
  }

  /// With the work of all shards if `number` is 0, and otherwise of that one.
  [[nodiscard]] Status status(std::uint32_t number) const {
    const StoreBudget& budget = context_.budget;
    const std::uint64_t used = budget.memory->in_blocks;
    const std::uint64_t spilled = budget.spill->in_blocks;
    const std::uint64_t taken = budget.memory->taken + budget.spill->taken;
    Status status{.store_size = budget.memory->limit,
                  .used_bytes = used,
                  .leased_bytes = taken - std::min(taken, used + spilled),
                  .spilled_bytes = spilled,
                  .objects = context_.app_quotas->objects(),
                  .active_requests = context_.embedded_requests};
    for (const auto& shard : std::span{shards_}.subspan(number, number == 0 ? count_.load() : 1)) {
      const Counters& counters = shard->counters;
      status.active_requests += counters.active_requests;
      status.invocations_done += counters.invocations_done;
      status.invocations_queued += counters.invocations_queued;
      status.invocations_running += counters.invocations_running;
      status.failed_attempts += counters.failed_attempts;
      status.lost_executors += counters.lost_executors;
    }
    return status;
  }

 private:
  /// All that Sakia sets of CAF's configuration. The pool only runs users' bucket actors; with work
  /// stealing it would burn half a core at rest.
  struct CafConfig : caf::actor_system_config {
    explicit CafConfig(NodeContext& context) {
      set("scheduler.policy", caf::atom("sharing"));
      set("scheduler.max-threads", 2);
      set("logger.verbosity", caf::atom("quiet"));
      if (context.options.fake_time) {
        module_factories.emplace_back([&context](caf::actor_system& system) {
          return new FakeClockPool{system, context.loop};
        });
        return;
      }
      if (!CrashLog::is_open()) return;
      set("scheduler.max-throughput", 1);
      module_factories.emplace_back([](caf::actor_system& system) {
        return caf::scheduler::coordinator<WatchedSharing>::make(system, {});
      });
    }
  };

  void start(std::uint32_t number) {
    coordinators_.at(number) = system_.spawn<CoordinatorActorImpl>(&shard(number));
    // CAF has left this thread a share of its logger, which `~actor_system` on another thread
    // would wait for in vain.
    CAF_SET_LOGGER_SYS(nullptr);
    count_ = number + 1;
  }

  MachineContext context_;
  std::array<std::unique_ptr<NodeContext>, limits::shards> shards_;
  CafConfig config_;
  caf::actor_system system_{config_};
  std::array<CoordinatorActor, limits::shards> coordinators_;
  std::mutex adding_;
  std::atomic<std::uint32_t> count_{0};  ///< So many of both arrays are set, and never change.
  std::atomic<std::uint32_t> app_count_{0};
};

}  // namespace sakia::impl
