// How to reach etcd, and the error when that fails.
#pragma once

#include <sakia/error.hpp>
#include "net/access/access.hpp"

#include <string>
#include <vector>

namespace sakia::impl {

struct EtcdSettings {
  std::vector<std::string> endpoints;  ///< Each `HOST:PORT`, of one etcd cluster.
  /// The gateway takes no user's name from a certificate: where etcd has users, it refuses one that
  /// has a common name.
  Access access;
  Duration answer_time = std::chrono::seconds{1};  ///< Then the next endpoint is tried.
};

/// No endpoint has answered. A change may have been made all the same, or may still be.
class EtcdUnavailable : public Error {
 public:
  using Error::Error;
};

}  // namespace sakia::impl
