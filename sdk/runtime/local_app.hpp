#pragma once

#include "core/ids.hpp"
#include "sdk/runtime/app_link.hpp"

#include <memory>
#include <optional>
#include <span>

namespace sakia::impl {

class EmbeddedNode;
struct AppHandle;

/// An app of an embedded runtime.
class LocalApp final : public AppLink, public std::enable_shared_from_this<LocalApp> {
 public:
  LocalApp(std::shared_ptr<EmbeddedNode> embedded, const AppHandle& app)
      : embedded_{std::move(embedded)}, app_{&app} {}

  [[nodiscard]] Future call(std::span<const Input> inputs,
                            const CallOptions& options) const override;
  void drain(std::optional<Duration> timeout) const override;
  void cancel(RequestId request) const;

 private:
  std::shared_ptr<EmbeddedNode> embedded_;
  const AppHandle* app_;  ///< Its own, so valid only within its `use`.
};

}  // namespace sakia::impl
