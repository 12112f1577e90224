// What `sakia cluster up` keeps in a data folder, beside the token:
//
//   cluster/etcd/, cluster/postgres/ their data and logs
//   cluster/password                 of both
//   cluster/certs/                   made anew at each start
//   cluster/NODE.toml                made anew at each start
//   cluster/NODE/                    the node's data folder
//   cluster/redis/                   the state that Sakia 0.1 kept, which is migrated once
#pragma once

#include "core/fd.hpp"
#include "net/access/access.hpp"
#include "server/program/config.hpp"

#include <span>

namespace sakia::impl {

struct LocalPlace {
  std::string node;
  Address listen;
  bool is_first = false;  ///< Only that one takes the user's [tls].
};

/// Calls throw `Error`.
class LocalFolder {
 public:
  /// Locks the data folder as a server does, and makes all but the nodes' files.
  LocalFolder(const std::filesystem::path& data_folder, std::span<const LocalPlace> places);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// For etcd, PostgreSQL and their administrator.
  [[nodiscard]] const Access& access() const { return access_; }

  /// Writes the node's configuration, and gives its path.
  [[nodiscard]] std::filesystem::path set_up_node(const LocalPlace& place,
                                                  const SharedConfig& shared,
                                                  const std::string& etcd,
                                                  const std::string& postgres) const;

 private:
  std::filesystem::path path_;
  Fd lock_;
  Access access_;
};

}  // namespace sakia::impl
