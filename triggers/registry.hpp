#pragma once

#include <sakia/extensions.hpp>
#include "core/planner.hpp"

#include <filesystem>
#include <map>
#include <string>

namespace sakia::impl {

/// Knows the built-in kinds, and the custom types that were added. The `TriggerType`s that it gives
/// outlive it. Not thread-safe while types are being added.
class TriggerRegistry : public TriggerResolver {
 public:
  virtual ~TriggerRegistry() = default;

  /// Throws `UsageError` if a name is taken.
  void add(const Extensions& extensions);

  [[nodiscard]] TriggerType resolve(const TriggerSpec& spec) const override;
  [[nodiscard]] TriggerType resolve(const RerunSpec& spec) const override;

 private:
  [[nodiscard]] TriggerType resolve_custom(const TriggerSpec& spec) const;

  std::map<std::string, detail::Extension> types_;
};

}  // namespace sakia::impl
