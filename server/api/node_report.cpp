#include "server/api/node_report.hpp"

#include <unistd.h>

#include <array>
#include <climits>

namespace sakia::impl {

NodeFacts lone_node_facts() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  return {name.data(), {"gateway", "coordinator", "worker"}};
}

}  // namespace sakia::impl
