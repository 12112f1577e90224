#include "actors/deploys/secret_admin.hpp"

#include "core/limits.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

#include <utility>

namespace sakia::impl {
namespace {

/// For a change in etcd to reach this node.
constexpr Duration secret_arrival_time = std::chrono::seconds{5};

void check_secret(const SecretName& secret, std::string_view value) {
  const auto require = [](bool holds, const std::string& rule) {
    if (!holds) throw Refused{Refusal::Kind::invalid, rule};
  };
  // The name is not shown, since it may be a value in the wrong place.
  require(is_variable_name(secret.name),
          R"(a secret's name has only letters, digits and "_", with no digit first)");
  require(std::max(secret.name.size(), secret.app.size()) <= limits::name_size,
          "a name may have at most " + std::to_string(limits::name_size) + " bytes");
  require(!value.empty(), "the secret's value is empty");
  require(value.find('\0') == std::string_view::npos,
          "the secret's value has a NUL byte, which no variable can hold; save text as UTF-8, "
          "and encode other data, such as with base64");
}

}  // namespace

void SecretAdmin::set(SecretName secret, std::string value, Reply<Done> reply) {
  context_.answer(seal_and_store(std::move(secret), std::move(value)), std::move(reply));
}

void SecretAdmin::remove(SecretName secret, Reply<Done> reply) {
  context_.answer(erase(std::move(secret)), std::move(reply));
}

Async<Done> SecretAdmin::seal_and_store(SecretName secret, std::string value) {
  check_secret(secret, value);
  const auto& key = context_.options.secret_key;
  if (!key) {
    throw Refused{Refusal::Kind::conflict,
                  "the server could not make a key for secrets; set secret_key_file"};
  }
  const TurnQueue::Turn held = co_await turns_.take();
  const std::optional<std::string> sealed = key->seal(secret_id(secret.app, secret.name), value);
  context_.secrets.check_room(secret, sealed->size());
  co_await store(secret, sealed);
  log(LogLevel::info, "set the secret " + secret.name, {secret.app});
  co_return Done{};
}

Async<Done> SecretAdmin::erase(SecretName secret) {
  const TurnQueue::Turn held = co_await turns_.take();
  if (!context_.secrets.sealed(secret)) {
    throw Refused{Refusal::Kind::not_found,
                  "the app " + quote(secret.app) + " has no secret " + quote(secret.name)};
  }
  const std::optional<std::string> none;
  co_await store(secret, none);
  log(LogLevel::info, "deleted the secret " + secret.name, {secret.app});
  co_return Done{};
}

Async<> SecretAdmin::remove_all(std::string app) {
  const TurnQueue::Turn held = co_await turns_.take();
  const std::vector<SecretName> secrets = context_.secrets.names(app);
  const std::optional<std::string> none;
  for (const SecretName& secret : secrets) co_await store(secret, none);
}

Async<> SecretAdmin::store(const SecretName& secret, const std::optional<std::string>& sealed) {
  const std::optional<std::string> before = context_.secrets.sealed(secret);
  co_await context_.strand.run(context_.readers, [&] { write(secret, sealed); });
  if (context_.cluster == nullptr) context_.secrets.see(secret, sealed);
  const Duration deadline = uptime() + secret_arrival_time;
  while (context_.secrets.sealed(secret) == before) {
    if (uptime() >= deadline || context_.is_stopping()) {
      throw Refused{Refusal::Kind::unavailable,
                    "the change is stored, but has not reached this node from etcd yet"};
    }
    co_await context_.strand.sleep(std::chrono::milliseconds{5});
  }
  co_await context_.strand.until_called(
      [&](Strand::Job done) { context_.node.renew_secrets(secret.app, std::move(done)); });
}

void SecretAdmin::write(const SecretName& secret, const std::optional<std::string>& sealed) const {
  const std::string id = secret_id(secret.app, secret.name);
  if (context_.cluster != nullptr) return context_.options.write_secret(id, sealed);
  const std::string key = std::string{secrets_prefix} + id;
  open_sqlite_store(context_.options.node.data_folder)->write([&](DurableStore::Batch& batch) {
    sealed ? batch.put(DurableStore::Space::pieces, key, *sealed)
           : batch.erase(DurableStore::Space::pieces, key);
  });
}

}  // namespace sakia::impl
