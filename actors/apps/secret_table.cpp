#include "actors/apps/secret_table.hpp"

#include "actors/apps/refusal.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace sakia::impl {
namespace {

/// Well below what Linux allows a process's environment.
constexpr std::size_t app_secrets_size = 256 * limits::kib;
constexpr std::size_t all_secrets_size = 16 * limits::mib;

}  // namespace

SecretTable::SecretTable(std::shared_ptr<const SecretKey> key, const SealedSecrets& stored)
    : key_{std::move(key)} {
  see(stored);
}

std::set<std::string> SecretTable::see(const SealedSecrets& stored) {
  std::map<SecretName, std::string> next;
  for (const auto& [id, sealed] : stored) {
    std::string_view app = id;
    const std::string_view name = take_until(app, '/');
    next[{std::string{app}, std::string{name}}] = sealed;
  }
  const std::lock_guard lock{mutex_};
  std::vector<std::pair<SecretName, std::string>> changed;
  std::ranges::set_symmetric_difference(sealed_, next, std::back_inserter(changed));
  sealed_ = std::move(next);
  std::set<std::string> apps;
  for (const auto& [secret, sealed] : changed) apps.insert(secret.app);
  return apps;
}

void SecretTable::see(const SecretName& secret, const std::optional<std::string>& sealed) {
  const std::lock_guard lock{mutex_};
  sealed_.erase(secret);
  if (sealed) sealed_.emplace(secret, *sealed);
}

std::optional<std::string> SecretTable::sealed(const SecretName& secret) const {
  const std::lock_guard lock{mutex_};
  const auto found = sealed_.find(secret);
  return found == sealed_.end() ? std::nullopt : std::optional{found->second};
}

std::vector<SecretName> SecretTable::names(const std::optional<std::string>& app) const {
  const std::lock_guard lock{mutex_};
  std::vector<SecretName> found;
  for (const auto& [secret, sealed] : sealed_) {
    if (!app || secret.app == *app) found.push_back(secret);
  }
  return found;
}

SecretsPtr SecretTable::values_for(const AppSpec& app) const {
  Secrets::Values values;
  for (const std::string& name : app.secrets) {
    const auto stored = sealed({app.name, name});
    if (!stored) continue;
    try {
      if (!key_) throw Error{"needs the key " + printable(key_id_of(*stored))};
      values[name] = key_->open(secret_id(app.name, name), *stored);
    } catch (const Error& error) {
      throw UsageError{"the secret " + quote(name) + " " + error.what() +
                       "; start the server with the right secret_key_file, or set the secret "
                       "again and deploy"};
    }
  }
  return make_secrets(std::move(values));
}

std::vector<std::string> SecretTable::missing_for(const AppSpec& app) const {
  std::vector<std::string> missing;
  std::ranges::copy_if(app.secrets, std::back_inserter(missing), [&](const std::string& name) {
    return !sealed({app.name, name});
  });
  return missing;
}

void SecretTable::check_room(const SecretName& secret, std::size_t size) const {
  const std::lock_guard lock{mutex_};
  std::size_t of_app = size;
  std::size_t of_all = size;
  for (const auto& [other, sealed] : sealed_) {
    if (other == secret) continue;
    of_all += other.app.size() + other.name.size() + sealed.size();
    if (other.app == secret.app) of_app += other.name.size() + sealed.size();
  }
  if (of_app <= app_secrets_size && of_all <= all_secrets_size) return;
  const bool is_app = of_app > app_secrets_size;
  throw Refused{Refusal::Kind::too_large,
                "the secrets of " + (is_app ? quote(secret.app) : "all apps") +
                    " would take more than the limit of " +
                    format_size(is_app ? app_secrets_size : all_secrets_size) + "; delete some"};
}

}  // namespace sakia::impl
