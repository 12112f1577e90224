#include "server/cluster/exact_solver.hpp"

#include <sakia/error.hpp>
#include "core/file.hpp"
#include "core/paths.hpp"
#include "core/subprocess.hpp"
#include "core/text.hpp"

#include <nlohmann/json.hpp>

namespace sakia::impl {
namespace {

using nlohmann::json;

/// Everything is named by its position.
json instance_json(const placement::Instance& instance) {
  using std::to_string;
  json all{{"alpha", instance.alpha}};
  for (placement::NodeIndex index = 0; index < instance.tree.size(); ++index) {
    const placement::Node& node = instance.tree[index];
    json& made = all["nodes"].emplace_back(json{{"name", to_string(index)}, {"speed", node.speed}});
    if (index == placement::root) continue;
    made.update({{"parent", to_string(node.parent)},
                 {"storage_mb", std::min(node.storage_mb, 1e9)},
                 {"latency_ms", node.link.latency_ms},
                 {"bandwidth_mb_s", node.link.bandwidth_mb_s}});
  }
  for (const placement::Collection& collection : instance.collections) {
    const std::string name = to_string(all["collections"].size());
    all["collections"].push_back({{"name", name},
                                  {"size_mb", collection.size_mb},
                                  {"consistency", collection.is_strong ? "strong" : "eventual"}});
  }
  for (const placement::Function& function : instance.functions) {
    json uses = json::array();
    for (const auto index : function.uses()) uses.push_back(to_string(index));
    const std::string name = to_string(all["functions"].size());
    all["functions"].push_back({{"name", name},
                                {"time_ms", function.time_ms},
                                {function.writes ? "writes" : "reads", uses}});
  }
  for (const auto& [function, node, rate] : instance.demand) {
    all["demand"].push_back(
        {{"function", to_string(function)}, {"node", to_string(node)}, {"rate", rate}});
  }
  return all;
}

}  // namespace

placement::Placement solve_exactly(const placement::Instance& instance, Duration time,
                                   const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / "placement.json";
  replace_file(file, instance_json(instance).dump());
  const std::string limit = std::to_string(time / std::chrono::milliseconds{1}) + "ms";
  const CommandResult result =
      run_command({{install_prefix() / "lib/sakia/sakia-place", "place", "FILE", file, "--policy",
                    "exact", "--time-limit", limit, "--json", "true"},
                   folder,
                   folder,
                   time + std::chrono::seconds{30}});
  const json plan = json::parse(result.output, nullptr, false);
  if (!result.failure.empty() || !plan.is_object()) {
    throw Error{"the solver " + (result.failure.empty() ? "gave no plan" : result.failure) + ": " +
                one_line(head(result.output, 500))};
  }
  auto found = placement::Placement::in_cloud(instance);
  for (const auto& [name, holders] : plan.at("replicas").items()) {
    auto& replicas = found.replicas.at(std::stoul(name));
    replicas.clear();
    for (const std::string holder : holders) replicas.push_back(std::stoul(holder));
    std::ranges::sort(replicas);
  }
  for (const auto& [name, leader] : plan.at("leaders").items()) {
    found.leaders.at(std::stoul(name)) = std::stoul(leader.get<std::string>());
  }
  return found;
}

}  // namespace sakia::impl
