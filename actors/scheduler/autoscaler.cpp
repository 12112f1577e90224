#include "actors/scheduler/autoscaler.hpp"

#include "executor/build/javascript_sources.hpp"

#include <utility>

namespace sakia::impl {
namespace {

/// Outside a server, the others start when there is work for them.
constexpr std::size_t kept_ready = 4;

ExecutorPool::Rules rules_for(const AppSpec& app, std::size_t size, bool is_service,
                              bool is_javascript) {
  const auto is_of_kind = [&](auto& one) { return is_in_javascript(one) == is_javascript; };
  return {std::ranges::any_of(app.functions, is_of_kind) ? size : 0,
          is_service ? app.service.idle : Duration::max(), is_javascript,
          is_service && std::ranges::any_of(app.functions, &FunctionSpec::has_auto_timeout)};
}

}  // namespace

Autoscaler::Autoscaler(const AppSpec& app, std::size_t executors, bool is_service)
    : service_{app.service},
      is_service_{is_service},
      size_{size_for(app, executors, is_service)},
      pools_{ExecutorPool{rules_for(app, size_, is_service, false)},
             ExecutorPool{rules_for(app, size_, is_service, true)}} {
  set_kept({});
}

void Autoscaler::set_standby(bool is_standby, Time now) {
  is_standby_ = is_standby;
  set_kept(now);
}

void Autoscaler::set_joined(Time now) {
  is_joined_ = true;
  set_kept(now);
}

void Autoscaler::warm(event::Warm warm, Time now) {
  warming_ = std::move(warm);
  set_kept(now);
}

void Autoscaler::set_kept(Time now) {
  const std::size_t warm = is_standby_ || is_joined_ ? 0 : service_.warm;
  const std::size_t kept = std::max(warm, warming_ ? warming_->executors : 0);
  const bool has_fixed_number = !is_service_ && !is_joined_;
  pools_[native_pool].keep(has_fixed_number ? kept_ready : kept, now);
  // A fork is quick anywhere, but a Node.js of another shard is no help.
  const std::size_t own_node = is_joined_ && !is_standby_ && service_.warm > 0 ? 1 : 0;
  pools_[javascript_pool].keep(has_fixed_number ? 1 : std::max(kept, own_node), now);
}

void Autoscaler::end_warming(const std::string& failure, Time now) {
  *std::exchange(warming_, {})->answer = failure;
  set_kept(now);
}

void Autoscaler::grow(const Demands& demands, Time now, std::vector<ExecutorId>& spawns) {
  for (const PoolIndex index : {native_pool, javascript_pool}) {
    for (const ExecutorId id : pool(index).grow(demands.at(index), now)) spawns.push_back(id);
  }
  if (warming_ && std::ranges::all_of(pools_, &ExecutorPool::is_warm)) end_warming({}, now);
}

void Autoscaler::on_attempt_ended(ExecutorId id, ExecutorRecord& executor) {
  if (is_service_ && ++executor.ended_count == service_.retire_after) {
    pool(pool_of(id)).wear_out(id);
  }
}

bool Autoscaler::on_exit(ExecutorId id, const std::string& cause, Time now) {
  const bool has_failed_to_start = pool(pool_of(id)).remove(id, now);
  if (!has_failed_to_start) return false;
  if (warming_) end_warming(cause, now);
  return pool(pool_of(id)).is_hopeless(now);
}

}  // namespace sakia::impl
