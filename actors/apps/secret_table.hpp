#pragma once

#include "actors/apps/secret_key.hpp"
#include "buckets/stored_secrets.hpp"
#include "core/secrets.hpp"
#include "core/spec.hpp"

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace sakia::impl {

struct SecretName {
  std::string app;
  std::string name;

  friend auto operator<=>(const SecretName&, const SecretName&) = default;
};

/// A node's copy of all stored secrets. Thread-safe, since versions are loaded on other threads.
class SecretTable {
 public:
  /// `key` may be null.
  SecretTable(std::shared_ptr<const SecretKey> key, const SealedSecrets& stored);

  /// Takes all that is stored now. Returns the apps whose secrets have changed.
  std::set<std::string> see(const SealedSecrets& stored);
  /// Takes one change. None erases the secret.
  void see(const SecretName& secret, const std::optional<std::string>& sealed);

  [[nodiscard]] std::optional<std::string> sealed(const SecretName& secret) const;
  /// Of that app, or of all.
  [[nodiscard]] std::vector<SecretName> names(const std::optional<std::string>& app) const;
  /// Those that the app asks for and that are set. Throws `Error` if one cannot be decrypted.
  [[nodiscard]] SecretsPtr values_for(const AppSpec& app) const;
  /// Those that the app asks for and that are not set.
  [[nodiscard]] std::vector<std::string> missing_for(const AppSpec& app) const;
  /// Throws `Refused` if storing that would pass a limit.
  void check_room(const SecretName& secret, std::size_t size) const;

 private:
  const std::shared_ptr<const SecretKey> key_;
  mutable std::mutex mutex_;
  std::map<SecretName, std::string> sealed_;
};

}  // namespace sakia::impl
