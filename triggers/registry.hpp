#pragma once

#include <sakia/extensions.hpp>
#include "core/planner.hpp"

#include <filesystem>
#include <map>
#include <string>

namespace sakia::impl {

/// Knows the built-in triggers, and the types and kinds that were added. The `TriggerType`s that it
/// gives outlive it. Not thread-safe while types are being added.
class TriggerRegistry : public TriggerResolver {
 public:
  virtual ~TriggerRegistry() = default;

  /// Throws `UsageError` if a name is taken.
  void add(const Extensions& extensions);

  [[nodiscard]] TriggerType resolve(const TriggerSpec& spec) const override;
  [[nodiscard]] TriggerType resolve(const RerunSpec& spec) const override;
  void complete(const SourceSpec& spec, SourcePlan& source) const override;
  void complete(const SinkSpec& spec, SinkPlan& sink) const override;

 private:
  [[nodiscard]] TriggerType resolve_custom(const TriggerSpec& spec) const;

  std::map<std::string, detail::Extension> types_;
  std::map<std::string, detail::Extension> sources_;
  std::map<std::string, detail::Extension> sinks_;
};

}  // namespace sakia::impl
