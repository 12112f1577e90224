// What the windows and joins of a pipeline give. See docs/pipelines.md.
#pragma once

#include <cstdint>
#include <string>

namespace sakia {

/// One key's result in one window. Times are milliseconds since 1970.
template <class K, class V>
struct Windowed {
  K key{};
  std::int64_t start = 0;
  std::int64_t end = 0;
  V value{};
};

template <class L, class R>
struct Joined {
  L left{};
  R right{};
};

/// The key of a stream whose events all count together.
struct NoKey {};

/// A record on which a step threw.
struct Rejected {
  std::string record;  ///< The line or message. After a window: the result or pair, in words.
  std::string step;    ///< Such as "map at app.cpp:12".
  std::string cause;
};

}  // namespace sakia
