#pragma once

#include <sakia/error.hpp>
#include <sakia/time.hpp>

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace sakia {

/// A trigger's own keys, from its manifest entry or from C++.
class SAKIA_API Settings {
 public:
  using Value =
      std::variant<bool, std::int64_t, double, std::string, Duration, std::vector<std::string>>;

  std::map<std::string, Value> values;
};

}  // namespace sakia
