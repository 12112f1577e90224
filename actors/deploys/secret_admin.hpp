#pragma once

#include "actors/apps/secret_table.hpp"
#include "actors/apps/service_context.hpp"
#include "net/async/turn_queue.hpp"

#include <optional>
#include <string>

namespace sakia::impl {

/// Stores and deletes secrets, and has the node give their apps new processes. `Service` documents
/// the calls.
class SecretAdmin {
 public:
  explicit SecretAdmin(const ServiceContext& context) : context_{context} {}

  void set(SecretName secret, std::string value, Reply<Done> reply);
  void remove(SecretName secret, Reply<Done> reply);
  /// For an app that is being deleted. Throws `Error`.
  Async<> remove_all(std::string app);

 private:
  Async<Done> seal_and_store(SecretName secret, std::string value);
  Async<Done> erase(SecretName secret);
  /// None erases it. Needs the turn.
  Async<> store(const SecretName& secret, const std::optional<std::string>& sealed);
  /// Blocks.
  void write(const SecretName& secret, const std::optional<std::string>& sealed) const;

  const ServiceContext& context_;
  TurnQueue turns_{context_.strand};
};

}  // namespace sakia::impl
