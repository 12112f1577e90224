#include "cli/console.hpp"
#include "cli/place/commands.hpp"
#include "cli/place/plan_text.hpp"
#include "cli/table.hpp"
#include "core/units.hpp"
#include "placement/greedy.hpp"
#include "placement/simulator/central.hpp"
#include "placement/simulator/network.hpp"

#include <nlohmann/json.hpp>

namespace sakia::impl::placement {
namespace {

using Seconds = std::chrono::duration<double>;

/// What a step of `greedy` takes; `bench/placement.py` compares it with the clock.
constexpr double seconds_per_step = 3e-9;

Scenario read_scenario(const Arguments& given) {
  Scenario scenario{.seed = read_seed(given),
                    .is_mobile = given.flag("--mobile"),
                    .charges_writes = given.flag("--charge-writes")};
  if (const auto duration = given.parsed("--duration", parse_timeout)) {
    scenario.duration_s = Seconds{*duration}.count();
  }
  if (const auto window = given.parsed("--window", parse_timeout)) {
    scenario.window_s = Seconds{*window}.count();
  }
  if (scenario.duration_s > limits::simulated_windows * scenario.window_s) {
    throw UsageError{"--duration may be at most " + std::to_string(limits::simulated_windows) +
                     " times --window"};
  }
  return scenario;
}

Outcome run(const Instance& instance, const Scenario& scenario, Policy policy,
            const ExactLimits& limits, const Arguments& given) {
  if (policy == Policy::local)
    return simulate_local(instance, scenario, !given.flag("--plain-routing"));
  if (policy == Policy::cloud_only) return simulate_baseline(instance, scenario, cloud_only);
  if (policy == Policy::cloud_data) return simulate_baseline(instance, scenario, cloud_data);
  const bool is_timed = given.flag("--wall-clock");
  const auto planner = [&](const Instance& observed) -> Solved {
    const auto started = std::chrono::steady_clock::now();
    const auto elapsed_s = [&] {
      return Seconds{std::chrono::steady_clock::now() - started}.count();
    };
    if (policy == Policy::exact) return {solve(observed, limits), elapsed_s()};
    const GreedyPlan plan = place_greedily(observed);
    return {plan, is_timed ? elapsed_s() : seconds_per_step * static_cast<double>(plan.work)};
  };
  return simulate_central(instance, scenario, planner, given.flag("--charge-moves"));
}

/// The mean latency over time, in at most a thousand spans of ten seconds or more.
nlohmann::json timeline(const Outcome& outcome, double duration_s) {
  const double span_s = 10 * std::ceil(duration_s / 10'000);
  std::map<double, std::pair<double, std::size_t>> spans;
  for (const auto& [started_s, ms] : outcome.calls) {
    auto& [sum_ms, count] = spans[span_s * std::floor(started_s / span_s)];
    sum_ms += ms;
    ++count;
  }
  auto points = nlohmann::json::array();
  for (const auto& [from_s, span] : spans) {
    points.push_back({{"from_s", from_s},
                      {"calls", span.second},
                      {"mean_ms", span.first / static_cast<double>(span.second)}});
  }
  return points;
}

nlohmann::json summary(Policy policy, const Outcome& outcome, double duration_s) {
  std::vector<double> ms;
  double sum_ms = 0;
  for (const Outcome::Call& call : outcome.calls) sum_ms += ms.emplace_back(call.ms);
  std::sort(ms.begin(), ms.end());
  const auto percentile = [&](std::size_t percent) {
    return ms.empty() ? 0 : ms[ms.size() * percent / 100];
  };
  return {{"policy", name_of(policy)},
          {"calls", ms.size()},
          {"mean_ms", ms.empty() ? 0 : sum_ms / static_cast<double>(ms.size())},
          {"p50_ms", percentile(50)},
          {"p99_ms", percentile(99)},
          {"rounds", outcome.rounds},
          {"solve_s", outcome.solve_s},
          {"moved_mb", outcome.moved_mb},
          {"timeline", timeline(outcome, duration_s)}};
}

}  // namespace

void simulate(const Arguments& given) {
  Words names = given.all("--policy");
  if (names.empty()) names.assign(policy_names.begin(), policy_names.end());
  std::vector<Policy> policies;
  for (const std::string& name : names) policies.push_back(parse_policy(name));
  const Scenario scenario = read_scenario(given);
  const ExactLimits limits = read_limits(given, std::chrono::milliseconds{200});
  const Instance instance = read_instance(given);

  auto runs = nlohmann::json::array();
  Table table{{"POLICY", "CALLS", "MEAN MS", "P50 MS", "P99 MS", "ROUNDS", "MOVED MB"}};
  for (const Policy policy : policies) {
    runs.push_back(
        summary(policy, run(instance, scenario, policy, limits, given), scenario.duration_s));
    Table::Row row{name_of(policy)};
    for (const char* key : {"calls", "mean_ms", "p50_ms", "p99_ms", "rounds", "moved_mb"}) {
      row.push_back(figure(runs.back()[key]));
    }
    table.add(std::move(row));
  }
  console().print(given.flag("--json") ? nlohmann::json{{"runs", runs}}.dump() + "\n"
                                       : table.text());
}

}  // namespace sakia::impl::placement
