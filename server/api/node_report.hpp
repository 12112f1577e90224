// What a node says of itself.
#pragma once

#include "actors/apps/records.hpp"
#include "core/position.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// Since the start.
struct GatewayCounts {
  std::uint64_t passed = 0;  ///< Calls for an app that was not served here.
  std::uint64_t held = 0;    ///< Of those, the ones that waited for another try.
  std::uint64_t failed = 0;  ///< And the ones that it gave up.
};

struct NodeFacts {
  std::string name;
  std::vector<std::string> roles;
  bool is_draining = false;
  std::optional<GatewayCounts> gateway;  ///< For a gateway of a cluster.
  TreePosition position{};
};

/// For a server that is in no cluster.
NodeFacts lone_node_facts();

struct NodeReport {
  ServerStatus status;
  NodeFacts facts;
};

}  // namespace sakia::impl
