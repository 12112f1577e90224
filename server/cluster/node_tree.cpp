#include "server/cluster/node_tree.hpp"

namespace sakia::impl {
namespace {

constexpr double megabyte = 1e6;

placement::Path link_of(const TreePosition& position) {
  return {std::chrono::duration<double, std::milli>{position.latency}.count(),
          static_cast<double>(position.bandwidth) / megabyte};
}

}  // namespace

NodeTree::NodeTree(std::map<std::string, TreePosition> positions)
    : positions_{std::move(positions)} {
  for (auto& [name, position] : positions_) {
    if (!positions_.contains(position.parent)) position.parent.clear();
  }
  for (auto& [name, position] : positions_) {
    const std::string* above = &position.parent;
    for (std::size_t left = positions_.size(); left > 0 && !above->empty() && *above != name;
         --left) {
      above = &positions_.at(*above).parent;
    }
    if (*above == name) position.parent.clear();
  }
}

Duration NodeTree::distance(const std::string& from, const std::string& to) const {
  if (!positions_.contains(from) || !positions_.contains(to)) return Duration::max();
  std::map<std::string, Duration> climbed{{from, {}}};
  for (std::string node = from; !node.empty(); node = positions_.at(node).parent) {
    climbed[positions_.at(node).parent] = climbed[node] + positions_.at(node).latency;
  }
  Duration sum{};
  std::string node = to;
  for (; !climbed.contains(node); node = positions_.at(node).parent)
    sum += positions_.at(node).latency;
  return sum + climbed[node];
}

std::vector<placement::Node> NodeTree::seen_from(const std::string& top,
                                                 const std::set<std::string>& members) const {
  // The policies divide by latencies.
  constexpr double least_latency_ms = 0.05;
  std::multimap<std::string, std::pair<std::string, placement::Path>> links;
  for (const auto& [name, position] : positions_) {
    links.insert({name, {position.parent, link_of(position)}});
    links.insert({position.parent, {name, link_of(position)}});
  }
  struct Step {
    std::string node;
    std::string from;
    placement::NodeIndex parent;
    placement::Path path;
  };
  std::vector<placement::Node> nodes;
  for (std::vector<Step> ahead{{top, top, placement::root, {}}}; !ahead.empty();) {
    Step step = std::move(ahead.back());
    ahead.pop_back();
    if (members.contains(step.node)) {
      const TreePosition& position = positions_.at(step.node);
      placement::Node& made =
          nodes.emplace_back(placement::Node{step.node, step.parent, position.speed});
      if (step.node != top) {
        if (position.storage) made.storage_mb = static_cast<double>(*position.storage) / megabyte;
        made.link = {std::max(step.path.latency_ms, least_latency_ms), step.path.bandwidth_mb_s};
      }
      step.parent = static_cast<placement::NodeIndex>(nodes.size() - 1);
      step.path = {};
    }
    for (auto [next, end] = links.equal_range(step.node); next != end; ++next) {
      const auto& [other, link] = next->second;
      if (other != step.from)
        ahead.push_back({other, step.node, step.parent, step.path.then(link)});
    }
  }
  return nodes;
}

}  // namespace sakia::impl
