// How to reach PostgreSQL, and the errors when that fails.
#pragma once

#include <sakia/error.hpp>
#include <sakia/time.hpp>

#include <cstddef>
#include <filesystem>
#include <string>

namespace sakia::impl {

struct PostgresSettings {
  /// A libpq connection string, as a URI or as keywords. It may hold a password: never show it.
  std::string connection;
  /// Relative paths in `connection` start here. Empty: in the working folder.
  std::filesystem::path folder;
  /// For each round trip, with all its tries. A connection that is silent for half of it is
  /// replaced.
  Duration patience = std::chrono::seconds{10};
  /// For all apps together. A node has one more for objects that overflow.
  std::size_t most_connections = 8;
};

/// PostgreSQL has not answered in time. That may pass, unlike a refusal.
class PostgresUnavailable : public Error {
 public:
  using Error::Error;
};

/// Under its present settings, the server could lose a commit that it has acknowledged.
class PostgresUnsafe : public Error {
 public:
  using Error::Error;
};

}  // namespace sakia::impl
