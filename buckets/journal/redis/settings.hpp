// How to reach Redis, and the error when that fails.
#pragma once

#include <sakia/error.hpp>
#include "net/access/access.hpp"

#include <string>

namespace sakia::impl {

struct RedisSettings {
  std::string address;  ///< `HOST:PORT`.
  /// The user needs `+@read +@write +@scripting +info` on `PREFIX:*`, and may have `+config|get`.
  Access access;
  /// For each round trip, with all its tries. A connection that is silent for half of it is
  /// replaced.
  Duration patience = std::chrono::seconds{10};
};

/// Redis has not answered in time. That may pass, unlike a refusal.
class RedisUnavailable : public Error {
 public:
  using Error::Error;
};

}  // namespace sakia::impl
