#include "core/position.hpp"

#include "core/text.hpp"

#include <fmt/format.h>

namespace sakia::impl {

std::string to_json_text(const TreePosition& position) {
  return fmt::format(R"({{"parent":{},"storage":{},"speed":{},"latency_us":{},"bandwidth":{}}})",
                     position.parent.empty() ? "null" : json_string(position.parent),
                     position.storage ? std::to_string(*position.storage) : "null", position.speed,
                     position.latency / std::chrono::microseconds{1}, position.bandwidth);
}

}  // namespace sakia::impl
