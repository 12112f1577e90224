// Where a server is, and what it may be told. sdk/python/sakia/_endpoint.py has the same rules.
#pragma once

#include <sakia/client.hpp>

#include <atomic>
#include <filesystem>
#include <string>
#include <vector>

namespace sakia::impl::remote {

/// How the user spells the options, for messages.
struct OptionNames {
  const char* token = "ClientOptions::token";
  const char* data_folder = "ClientOptions::data_folder";
  const char* ca_file = "ClientOptions::ca_file";
};

/// What may be sent to a server now.
struct Credentials {
  std::string token;  ///< Empty if there is none.
  std::string host;   ///< Unless it is empty, the one address that the token may go to.
};

/// Those in `options`, or else in the environment, or else the default. There is at least one.
std::vector<std::string> server_addresses(const ClientOptions& options, OptionNames names);

/// One address of a server. Thread-safe.
class Endpoint {
 public:
  /// Fills what `options` lack from the environment. Throws `UsageError`.
  Endpoint(const std::string& address, const ClientOptions& options, OptionNames names);

  /// With no slash at its end.
  [[nodiscard]] const std::string& url() const { return url_; }
  [[nodiscard]] bool has_tls() const { return url_.starts_with("https:"); }
  /// Such a server is never reached through a proxy.
  [[nodiscard]] bool is_loopback() const { return is_loopback_; }
  [[nodiscard]] const std::filesystem::path& ca_file() const { return ca_file_; }
  [[nodiscard]] const OptionNames& names() const { return names_; }

  /// The data folder is read each time, since its server may start or stop at any time.
  [[nodiscard]] Credentials credentials() const;
  /// Whether the data folder's server has been at this address, and is there no more.
  [[nodiscard]] bool has_lost_server() const { return was_recorded_ && recorded_host().empty(); }
  /// What to say of an answer of 401.
  [[nodiscard]] std::string refusal() const;

 private:
  /// The address in numbers at which the data folder's server takes calls to this URL, or "".
  [[nodiscard]] std::string recorded_host() const;

  OptionNames names_;
  std::string url_;
  std::string host_;
  std::string port_;
  mutable std::atomic<bool> was_recorded_{false};
  bool is_loopback_ = false;
  std::string token_source_;
  std::string token_;
  std::filesystem::path token_file_;  ///< Empty if a token is given, or off loopback.
  std::filesystem::path ca_file_;
};

}  // namespace sakia::impl::remote
