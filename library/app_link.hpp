#pragma once

#include <sakia/app.hpp>
#include "core/ids.hpp"

#include <memory>
#include <optional>
#include <span>

namespace sakia::impl {

class Engine;
struct AppHandle;
class AppStore;
class Payload;

/// What an `App` and its futures call: the one place that knows where the app runs. Thread-safe.
class AppLink : public std::enable_shared_from_this<AppLink> {
 public:
  AppLink(std::shared_ptr<Engine> engine, const AppHandle& app)
      : engine_{std::move(engine)}, app_{&app} {}

  [[nodiscard]] Future call(std::span<const Input> inputs, const CallOptions& options) const;
  void cancel(RequestId request) const;
  void drain(std::optional<Duration> timeout) const;

 private:
  static Payload read(const Input& input, AppStore& store);

  std::shared_ptr<Engine> engine_;
  const AppHandle* app_;  ///< The engine's, so valid only within its `use`.
};

}  // namespace sakia::impl
