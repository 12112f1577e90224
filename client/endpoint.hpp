// Where a server is, and what it may be told. python/sakia/_endpoint.py has the same rules.
#pragma once

#include <sakia/client.hpp>

#include <filesystem>
#include <string>

namespace sakia::impl::remote {

/// How the user spells the options, for messages.
struct OptionNames {
  const char* token = "ClientOptions::token";
  const char* data_folder = "ClientOptions::data_folder";
  const char* ca_file = "ClientOptions::ca_file";
};

/// Immutable.
class Endpoint {
 public:
  /// Fills what `options` lack from the environment. Throws `UsageError`.
  explicit Endpoint(const ClientOptions& options, OptionNames names);

  /// With no slash at its end.
  [[nodiscard]] const std::string& url() const { return url_; }
  /// Such a server is never reached through a proxy.
  [[nodiscard]] bool is_loopback() const { return is_loopback_; }
  [[nodiscard]] const std::filesystem::path& ca_file() const { return ca_file_; }
  [[nodiscard]] const OptionNames& names() const { return names_; }

  /// Empty if there is none. A file is read each time, since the server may make it at any time.
  [[nodiscard]] std::string token() const;
  /// What to say of an answer of 401.
  [[nodiscard]] std::string refusal() const;

 private:
  OptionNames names_;
  std::string url_;
  bool is_loopback_ = false;
  std::string token_source_;
  std::string token_;
  std::filesystem::path token_file_;  ///< Empty unless its token may be sent.
  std::filesystem::path ca_file_;
};

}  // namespace sakia::impl::remote
