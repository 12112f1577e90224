#include "cluster/etcd/rendezvous.hpp"

#include <xxhash.h>

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

/// Those that rank first sort first.
auto rank_for(std::string_view key) {
  return [key](std::string_view node) { return std::pair{~rendezvous_score(key, node), node}; };
}

}  // namespace

std::uint64_t rendezvous_score(std::string_view key, std::string_view node) {
  return XXH3_64bits_withSeed(node.data(), node.size(), XXH3_64bits(key.data(), key.size()));
}

std::vector<std::string_view> rank_nodes(std::string_view key,
                                         const std::vector<std::string_view>& nodes) {
  std::vector<std::string_view> ranking = nodes;
  std::ranges::sort(ranking, {}, rank_for(key));
  return ranking;
}

std::string_view first_node(std::string_view key, const std::vector<std::string_view>& nodes) {
  return nodes.empty() ? std::string_view{} : std::ranges::min(nodes, {}, rank_for(key));
}

}  // namespace sakia::impl
