// Rendezvous hashing: each key ranks the nodes in an order of its own, so a node that comes or goes
// takes or gives up only the keys that rank it first.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// XXH3's 64 bits of `node`, seeded with those of `key`. Nodes of all versions must agree on it.
std::uint64_t rendezvous_score(std::string_view key, std::string_view node);

/// The node with the highest score, where equal ones go by name, or "" if there are no nodes.
std::string_view first_node(std::string_view key, const std::vector<std::string_view>& nodes);

}  // namespace sakia::impl
