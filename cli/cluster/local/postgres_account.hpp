#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

namespace sakia::impl {

/// The user that PostgreSQL runs as: this process's, unless that is root, which PostgreSQL refuses.
/// Then it is `postgres`, or `nobody` on a machine without that user. Calls throw `Error`.
class PostgresAccount {
 public:
  PostgresAccount();

  /// Makes the user the owner of the folder and all in it.
  void give(const std::filesystem::path& folder) const;
  /// The start of a command line that runs `program` as the user.
  [[nodiscard]] std::vector<std::string> command(const std::filesystem::path& program) const;

 private:
  bool is_other_ = false;
  uid_t user_ = 0;
  gid_t group_ = 0;
};

}  // namespace sakia::impl
