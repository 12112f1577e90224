#pragma once

#include "cli/cluster/local/local_server.hpp"
#include "cli/cluster/local_folder.hpp"

namespace sakia::impl {

/// The etcd and the Redis of `sakia cluster up`. Both ask for a certificate and the password. Calls
/// throw `Error`.
class LocalStores {
 public:
  explicit LocalStores(const LocalFolder& folder);

  [[nodiscard]] std::string etcd_address() const { return etcd_.address(); }
  [[nodiscard]] std::string redis_address() const { return redis_.address(); }

  /// Starts again each that has ended.
  void revive();

 private:
  LocalServer etcd_;
  LocalServer redis_;
};

}  // namespace sakia::impl
