#pragma once

#include <sakia/app.hpp>

#include <optional>
#include <span>

namespace sakia::impl {

/// What an `App` calls: the one place that knows where the app runs. Thread-safe.
class AppLink {
 public:
  using Source = Input::Source;

  [[nodiscard]] virtual Future call(std::span<const Input> inputs,
                                    const CallOptions& options) const = 0;
  virtual void drain(std::optional<Duration> timeout) const = 0;
  [[nodiscard]] virtual bool read_sources(const ReadOptions& /*options*/) const {
    throw UsageError{"a server reads its apps' sources by itself"};
  }

  static const Source& source_of(const Input& input) { return input.source_; }
  static const InputOptions& labels_of(const Input& input) { return input.options_; }

 protected:
  ~AppLink() = default;
};

}  // namespace sakia::impl
