// A backup file is a first line with the version of its format, then files of a data folder in the
// objects format, keyed by their paths, and then a checksum of all that. A cluster's backup is the
// data folder of a server with the same apps, and in version 2 has `listed_apps_path` too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

struct XXH3_state_s;

namespace sakia::impl {

inline constexpr std::string_view backup_mark = "Sakia backup ";
inline constexpr std::string_view server_backup_line = "Sakia backup 1\n";
inline constexpr std::string_view cluster_backup_line = "Sakia backup 2\n";
inline constexpr const char* database_name = "objects.sqlite";

/// The apps' records in etcd: `ListedApps`, packed in the format `listed_apps_format`.
inline constexpr const char* listed_apps_path = "cluster/apps";
inline constexpr std::uint64_t listed_apps_format = 1;
/// Each app's name and record.
using ListedApps = std::vector<std::pair<std::string, std::string>>;

/// The group of a file that may be run, in a backup and in a deploy.
inline constexpr std::string_view executable_group = "executable";

/// XXH3 with 128 bits.
class BackupChecksum {
 public:
  static constexpr std::size_t size = 16;

  BackupChecksum();

  void add(std::string_view bytes);
  /// Its bytes, big-endian.
  [[nodiscard]] std::string finish() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace sakia::impl
