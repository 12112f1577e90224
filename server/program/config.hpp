#pragma once

#include "actors/remote/mesh/settings.hpp"
#include "actors/service/service.hpp"
#include "executor/sandbox/settings.hpp"
#include "net/http/http_limits.hpp"
#include "net/listener.hpp"
#include "server/edge/settings.hpp"
#include "server/log/server_log.hpp"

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
  std::optional<Address> edge_listen;
  std::optional<Address> edge_tls_listen;
  std::vector<Tls> edge_certificates;
  EdgeSettings edge;
  SandboxSettings sandbox;
  std::filesystem::path secret_key_file;  ///< Empty: `default_secret_key_file()`.
  HttpLimits limits;
  LogFormat log_format = LogFormat::plain;
  std::optional<std::uint32_t> shards;  ///< As it was given.
  ServiceOptions service;
  std::optional<ClusterSettings> cluster;  ///< None for a server on its own.
};

/// `options` are those of `sakia serve`, each name followed by its value. They override the file
/// that `--config` names. Throws `UsageError`.
ServerConfig read_config(const std::vector<std::string>& options);

/// What all nodes of `sakia cluster up` have in common.
struct SharedConfig {
  ServerConfig config;  ///< With no `cluster`.
  std::string text;     ///< Of the file, if there is one.
};

/// As `read_config`, but the file's [cluster] may only tune how work is spread.
SharedConfig read_shared_config(const std::vector<std::string>& options);

}  // namespace sakia::impl
