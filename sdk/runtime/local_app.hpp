#pragma once

#include "core/ids.hpp"
#include "sdk/runtime/app_link.hpp"

#include <memory>
#include <optional>
#include <span>

namespace sakia::impl {

class EmbeddedApp;
class EmbeddedNode;

/// An app of an embedded runtime.
class LocalApp final : public AppLink, public std::enable_shared_from_this<LocalApp> {
 public:
  LocalApp(std::shared_ptr<EmbeddedNode> embedded, EmbeddedApp& app)
      : embedded_{std::move(embedded)}, app_{&app} {}

  [[nodiscard]] Future call(std::span<const Input> inputs,
                            const CallOptions& options) const override;
  void drain(std::optional<Duration> timeout) const override;
  [[nodiscard]] bool read_sources(const ReadOptions& options) const override;
  void cancel(std::size_t shard, RequestId request) const;
  [[nodiscard]] EmbeddedNode& embedded() const { return *embedded_; }

 private:
  std::shared_ptr<EmbeddedNode> embedded_;
  EmbeddedApp* app_;  ///< Its own, so valid only within its `use`.
};

}  // namespace sakia::impl
