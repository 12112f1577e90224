// Order and reachability in a directed graph that may have cycles. Nothing here recurses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace sakia::impl {

using Vertex = std::uint32_t;

/// For each vertex, those that its edges lead to.
using Graph = std::vector<std::vector<Vertex>>;

/// The groups of vertices that all reach each other. A group follows every other that it reaches.
std::vector<std::vector<Vertex>> components_downstream_first(const Graph& graph);

/// `result[s][t]` says whether vertex `s`, one of the first `sources`, reaches `sources + t`.
std::vector<std::vector<bool>> reach_table(const Graph& graph, std::size_t sources);

}  // namespace sakia::impl
