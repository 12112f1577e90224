#pragma once

#include <sakia/error.hpp>
#include <sakia/settings.hpp>
#include "core/spec.hpp"

#include <functional>
#include <string>
#include <vector>

namespace sakia::impl {

/// Has a trigger, a source or a sink read its settings, and says where they are wrong.
class SettingsAudit {
 public:
  /// `spec` must outlive it. `kind` names the trigger in messages.
  SettingsAudit(const TriggerSpec& spec, const std::string& kind);
  explicit SettingsAudit(const SourceSpec& spec);
  explicit SettingsAudit(const SinkSpec& spec);

  /// Throws `UsageError` for a key that is not among `known`.
  void allow_only(std::vector<std::string> known) const;

  /// Calls `reader`, and turns whatever it throws into a `UsageError` with file and line.
  void read(const std::function<void(const Settings&)>& reader) const;

  /// Throws `UsageError` for a key that no reader has asked for.
  void refuse_unread() const { allow_only(*settings_.asked_); }

 private:
  SettingsAudit(const Origin& origin, std::string subject, Settings settings,
                std::vector<std::string> other_keys);

  [[noreturn]] void refuse_missing(const std::string& key) const;

  const Origin& origin_;
  std::string subject_;
  Settings settings_;
  std::vector<std::string> other_keys_;  ///< Of its table, which are no settings.
};

/// What the getters of `Settings` throw.
class SettingError : public UsageError {
 public:
  /// The rule that an absent key breaks.
  static constexpr const char* missing = "is missing";

  SettingError(std::string key, std::string rule);

  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] const std::string& rule() const { return rule_; }

 private:
  std::string key_;
  std::string rule_;
};

}  // namespace sakia::impl
