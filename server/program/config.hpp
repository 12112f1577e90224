#pragma once

#include "core/server_log.hpp"
#include "net/http_limits.hpp"
#include "net/listener.hpp"
#include "server/service.hpp"

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// See docs/server.md.
struct ServerConfig {
  struct Tls {
    std::filesystem::path certificate;
    std::filesystem::path key;
  };

  Address listen{"127.0.0.1", 7254};
  std::optional<Tls> tls;
  HttpLimits limits;
  LogFormat log_format = LogFormat::plain;
  ServiceOptions service;
};

/// `options` are those of `sakia serve`, each name followed by its value. They override the file
/// that `--config` names. Throws `UsageError`.
ServerConfig read_config(const std::vector<std::string>& options);

}  // namespace sakia::impl
