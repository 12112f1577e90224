#include "net/etcd/rendezvous.hpp"

#include <xxhash.h>

#include <algorithm>
#include <utility>

namespace sakia::impl {

std::uint64_t rendezvous_score(std::string_view key, std::string_view node) {
  return XXH3_64bits_withSeed(node.data(), node.size(), XXH3_64bits(key.data(), key.size()));
}

std::string_view first_node(std::string_view key, const std::vector<std::string_view>& nodes) {
  const auto rank = [key](std::string_view node) {
    return std::pair{~rendezvous_score(key, node), node};
  };
  return nodes.empty() ? std::string_view{} : std::ranges::min(nodes, {}, rank);
}

}  // namespace sakia::impl
