#pragma once

#include "buckets/journal/postgres/settings.hpp"

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace sakia::impl::postgres {

/// A libpq connection string, with what the `PG` variables and a service file add to it.
class ConnectionString {
 public:
  using Options = std::map<std::string, std::string>;

  struct Host {
    std::string name;  ///< For messages.
    Options options;   ///< They name this host alone.
  };

  /// Throws `UsageError`, which shows no part of the string that could be a password.
  explicit ConnectionString(const PostgresSettings& settings);

  [[nodiscard]] const std::vector<Host>& hosts() const { return hosts_; }
  /// `PostgreSQL at HOST:PORT`.
  [[nodiscard]] const std::string& name() const { return name_; }
  /// Those from which libpq may read a password or a key. They need not exist.
  [[nodiscard]] std::vector<std::filesystem::path> secret_files() const;

 private:
  std::vector<Host> hosts_;
  std::string name_;
};

/// Options as libpq takes them. They must outlive it.
struct OptionArrays {
  explicit OptionArrays(const ConnectionString::Options& options);

  std::vector<const char*> keywords;
  std::vector<const char*> values;
};

}  // namespace sakia::impl::postgres
