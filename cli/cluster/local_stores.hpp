#pragma once

#include "cli/cluster/cluster_import.hpp"
#include "cli/cluster/local/local_server.hpp"
#include "cli/cluster/local_folder.hpp"

namespace sakia::impl {

/// The etcd and the PostgreSQL of `sakia cluster up`. Both ask for a certificate and the
/// password. Calls throw `Error`.
class LocalStores {
 public:
  explicit LocalStores(const LocalFolder& folder);
  LocalStores(const LocalStores&) = delete;
  LocalStores& operator=(const LocalStores&) = delete;
  /// Lets PostgreSQL write its checkpoint.
  ~LocalStores() { postgres_.stop(); }

  [[nodiscard]] std::string etcd_address() const { return etcd_.address(); }
  [[nodiscard]] const std::string& postgres_connection() const {
    return postgres_.connection_string();
  }
  /// For a migration or a restore.
  [[nodiscard]] ClusterStores as_cluster(const LocalFolder& folder) const {
    return {{{{etcd_address()}, folder.access()}}, {postgres_connection()}, folder.path()};
  }

  /// Starts again each that has ended.
  void revive();

 private:
  LocalServer etcd_;
  LocalServer postgres_;
};

}  // namespace sakia::impl
