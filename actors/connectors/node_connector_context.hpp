#pragma once

#include <sakia/connector.hpp>
#include "actors/node_options.hpp"
#include "core/plan.hpp"

#include <memory>
#include <string>

namespace sakia::impl {

/// What one source or sink of one version may use: what that version's functions may.
class NodeConnectorContext final : public ConnectorContext {
 public:
  struct Subject {
    std::shared_ptr<const Plan> plan;
    std::string role;  ///< "source" or "sink".
    std::string name;
    bool is_bounded = false;
  };

  /// It copies the node's `sandbox` and `secrets`.
  NodeConnectorContext(Subject subject, const NodeOptions& node)
      : subject_{std::move(subject)}, sandbox_{node.sandbox}, secrets_{node.secrets} {}

  [[nodiscard]] std::string app() const override { return subject_.plan->spec.name; }
  [[nodiscard]] std::string name() const override { return subject_.name; }
  [[nodiscard]] bool is_bounded() const override { return subject_.is_bounded; }
  [[nodiscard]] std::string secret(std::string_view name) const override;
  [[nodiscard]] int open_file(const std::filesystem::path& path, int flags) const override;
  [[nodiscard]] bool may_connect(const sockaddr& address) const override;
  void warn(std::string_view text) const override;

  /// Such as: the source "ingest" of the app "bids".
  [[nodiscard]] std::string title() const;
  /// `text` without the app's secrets, for an error that users will see.
  [[nodiscard]] std::string redacted(std::string_view text) const;

 private:
  [[nodiscard]] SecretsPtr secrets() const;

  const Subject subject_;
  const std::shared_ptr<const Sandbox> sandbox_;
  const decltype(NodeOptions::secrets) secrets_;
};

}  // namespace sakia::impl
