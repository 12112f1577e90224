// How a node reaches etcd and Redis.
#pragma once

#include <sakia/time.hpp>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

namespace sakia::impl {

/// PEM files.
struct TlsFiles {
  std::filesystem::path authority;    ///< Empty for those that the system trusts.
  std::filesystem::path certificate;  ///< Empty to show none.
  std::filesystem::path key;
};

struct Access {
  std::string user;
  std::string password;
  /// The server's certificate must then name the host in its address.
  std::optional<TlsFiles> tls;
};

/// Owns a `CURL`.
using CurlHandle = std::unique_ptr<void, void (*)(void*)>;

/// A handle for `path` at `address`, which is `HOST:PORT`. It uses no proxy and no signal, and
/// leaves user and password to the caller. Throws `UsageError` for a wrong address.
CurlHandle make_curl_handle(const std::string& address, const std::string& path,
                            const Access& access, Duration connect_time);

}  // namespace sakia::impl
