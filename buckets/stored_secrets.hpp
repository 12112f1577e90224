// Apps' secrets as a server stores them: encrypted, each under the ID "NAME/APP".
#pragma once

#include "buckets/durable_store.hpp"

#include <map>
#include <string>
#include <string_view>

namespace sakia::impl {

/// By ID. Each is the byte 1, which is the format's version, the ID of its key, and then what
/// `SecretKey` makes of the value.
using SealedSecrets = std::map<std::string, std::string>;

inline constexpr char sealed_secret_version = 1;
inline constexpr std::size_t secret_key_id_size = 16;
/// Of their keys in the durable store.
inline constexpr std::string_view secrets_prefix = "x";

inline std::string secret_id(std::string_view app, std::string_view name) {
  return std::string{name}.append("/").append(app);
}

/// Empty if it is in no known format.
inline std::string_view key_id_of(std::string_view sealed) {
  return sealed.starts_with(sealed_secret_version) ? sealed.substr(1, secret_key_id_size) : "";
}

inline SealedSecrets read_secrets(DurableStore& store) {
  SealedSecrets all;
  store.scan(DurableStore::Space::pieces, {std::string{secrets_prefix}, "y"},
             DurableStore::Order::rising, [&](std::string_view key, std::string_view value) {
               all.emplace(key.substr(secrets_prefix.size()), value);
               return true;
             });
  return all;
}

}  // namespace sakia::impl
