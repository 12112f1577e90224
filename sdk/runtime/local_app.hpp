#pragma once

#include "core/ids.hpp"
#include "sdk/runtime/app_link.hpp"

#include <memory>
#include <optional>
#include <span>

namespace sakia::impl {

class Engine;
struct AppHandle;

/// An app of an embedded runtime.
class LocalApp final : public AppLink, public std::enable_shared_from_this<LocalApp> {
 public:
  LocalApp(std::shared_ptr<Engine> engine, const AppHandle& app)
      : engine_{std::move(engine)}, app_{&app} {}

  [[nodiscard]] Future call(std::span<const Input> inputs,
                            const CallOptions& options) const override;
  void drain(std::optional<Duration> timeout) const override;
  void cancel(RequestId request) const;

 private:
  std::shared_ptr<Engine> engine_;
  const AppHandle* app_;  ///< The engine's, so valid only within its `use`.
};

}  // namespace sakia::impl
