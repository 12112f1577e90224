#include "server/cluster/tree_placer.hpp"

#include "core/clock.hpp"
#include "core/plan_collections.hpp"
#include "server/cluster/exact_solver.hpp"

namespace sakia::impl {
namespace {

/// To the policies, a function is all that a request which starts with it may come to.
placement::Catalog catalog_of(const Observation& seen) {
  // The objective is relative to the data's size and the functions' time, so neither may be 0.
  constexpr double least = 0.001;
  const Plan& plan = *seen.plan;
  placement::Catalog catalog;
  for (std::size_t i = 0; i < seen.sizes.size(); ++i) {
    const CollectionSpec& spec = plan.spec.collections[i];
    catalog.collections.push_back(
        {spec.name, std::max(static_cast<double>(seen.sizes[i]) / 1e6, least), spec.is_strong});
  }
  for (FunctionIndex entry = 0; entry < plan.functions.size(); ++entry) {
    const Footprint needs = footprint_of(plan, entry);
    placement::Function& made =
        catalog.functions.emplace_back(placement::Function{plan.functions[entry].spec.name, least});
    for (const FunctionIndex function : needs.functions) {
      made.time_ms += std::chrono::duration<double, std::milli>{seen.times[function]}.count();
    }
    made.writes = !needs.strong_written.empty();
    if (!needs.strong.empty())
      made.strong = *(made.writes ? needs.strong_written : needs.strong).begin();
    // The model has one strong collection for a function. Others must at least be there.
    std::ranges::copy_if(needs.collections, std::back_inserter(made.eventual),
                         [&](CollectionIndex one) { return one != made.strong; });
  }
  return catalog;
}

bool has_two_strong(const placement::Catalog& catalog, const placement::Function& function) {
  return std::ranges::any_of(
      function.eventual, [&](CollectionIndex one) { return catalog.collections[one].is_strong; });
}

}  // namespace

void TreePlacer::see(const ClusterView& view) {
  const std::lock_guard lock{mutex_};
  Map next;
  std::map<std::string, TreePosition> positions;
  for (const auto& [name, member] : view.members) {
    next.names[NodeId{member.incarnation}] = name;
    positions[name] = member.position;
  }
  for (const auto& [name, member] : view.members) {
    for (auto above = positions_.find(member.position.parent);
         above != positions_.end() && positions.insert(*above).second;) {
      above = positions_.find(above->second.parent);
    }
  }
  has_tree_ = std::ranges::any_of(positions, [](auto& one) { return !one.second.parent.empty(); });
  next.tree = NodeTree{positions_ = std::move(positions)};
  map_ = std::make_shared<const Map>(std::move(next));
}

std::shared_ptr<const TreePlacer::Map> TreePlacer::map() const {
  const std::lock_guard lock{mutex_};
  return map_;
}

Duration TreePlacer::distance(NodeId from, NodeId to) const {
  const auto known = map();
  if (!known->names.contains(from) || !known->names.contains(to)) return Duration::max();
  return known->tree.distance(known->names.at(from), known->names.at(to));
}

std::future<Layout> TreePlacer::place(Observation seen) {
  const auto task = std::make_shared<std::packaged_task<Layout()>>(
      [this, seen = std::move(seen)] { return lay_out(seen); });
  std::future<Layout> result = task->get_future();
  thread_.post([task] { (*task)(); });
  return result;
}

Layout TreePlacer::lay_out(const Observation& seen) {
  const std::string& name = seen.plan->spec.name;
  const auto known = map();
  if (!known->names.contains(seen.nodes.front())) throw Error{"this node is not in its cluster"};
  std::map<std::string, NodeId> ids;
  std::set<std::string> members;
  for (const NodeId node : seen.nodes) {
    const auto found = known->names.find(node);
    if (found != known->names.end()) ids[*members.insert(found->second).first] = node;
  }
  std::vector<placement::Node> nodes =
      known->tree.seen_from(known->names.at(seen.nodes[0]), members);
  std::erase_if(apps_,
                [&](const auto& app) { return app.second.planned_at + 4 * epoch_ < uptime(); });
  std::map<NodeId, placement::NodeIndex> indices;
  for (placement::Node& node : nodes) {
    indices.emplace(ids.at(node.name), indices.size());
    for (auto& [other, app] : apps_) {
      if (other != name) node.storage_mb = std::max(node.storage_mb - app.used_mb[node.name], 0.0);
    }
  }
  placement::Instance instance{catalog_of(seen), placement::Tree{std::move(nodes)}, {}};
  // Such requests stay with the coordinator, and the policies do not hear of them.
  std::set<FunctionIndex> staying;
  for (FunctionIndex entry = 0; entry < instance.functions.size(); ++entry) {
    placement::Function& function = instance.functions[entry];
    if (!has_two_strong(instance, function)) continue;
    function = {function.name, function.time_ms};
    staying.insert(entry);
  }
  for (const auto& [origin, rate] : seen.rates) {
    if (!indices.contains(origin.first) || staying.contains(origin.second)) continue;
    instance.demand.push_back({origin.second, indices.at(origin.first), rate});
  }

  const auto exact = [this](const placement::Instance& given) {
    return solve_exactly(given, epoch_ / 4, folder_);
  };
  const double step_s = std::chrono::duration<double>{epoch_ / 2}.count();
  App& app = apps_.try_emplace(name, App{{policy_, step_s, exact}}).first->second;
  app.planned_at = uptime();
  const placement::Arrangement arrangement = app.planner.plan(instance);

  const auto id_of = [&](placement::NodeIndex node) { return ids.at(instance.tree[node].name); };
  Layout layout;
  app.used_mb.clear();
  for (CollectionIndex index = 0; index < instance.collections.size(); ++index) {
    Layout::Place& place =
        layout.places.emplace_back(Layout::Place{{}, id_of(arrangement.leaders[index])});
    for (const placement::NodeIndex node : arrangement.replicas[index]) {
      place.holders.insert(id_of(node));
      app.used_mb[instance.tree[node].name] += instance.collections[index].size_mb;
    }
  }
  for (FunctionIndex entry = 0; entry < instance.functions.size(); ++entry) {
    if (staying.contains(entry)) continue;
    for (const auto& [id, node] : indices)
      layout.routes[{id, entry}] = id_of(arrangement.sites[entry][node]);
  }
  return layout;
}

}  // namespace sakia::impl
