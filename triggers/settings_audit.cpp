#include "triggers/settings_audit.hpp"

#include "core/text.hpp"

#include <algorithm>
#include <exception>
#include <memory>
#include <utility>

namespace sakia::impl {
namespace {

bool contains(const std::vector<std::string>& keys, const std::string& key) {
  return std::ranges::find(keys, key) != keys.end();
}

}  // namespace

SettingError::SettingError(std::string key, std::string rule)
    : UsageError{"the setting " + quote(key) + " " + rule},
      key_{std::move(key)},
      rule_{std::move(rule)} {}

SettingsAudit::SettingsAudit(const TriggerSpec& spec, const std::string& kind)
    : SettingsAudit{spec.origin,
                    "the " + printable(kind) + " trigger on " + quote(spec.bucket),
                    spec.settings,
                    {"bucket", "kind", "run", "rerun"}} {}

SettingsAudit::SettingsAudit(const SourceSpec& spec)
    : SettingsAudit{spec.origin,
                    "the " + printable(spec.kind) + " source for " + quote(spec.run),
                    spec.settings,
                    {"name", "kind", "run"}} {}

SettingsAudit::SettingsAudit(const SinkSpec& spec)
    : SettingsAudit{spec.origin,
                    "the " + printable(spec.kind) + " sink of " + quote(spec.bucket),
                    spec.settings,
                    {"name", "kind", "bucket"}} {}

SettingsAudit::SettingsAudit(const Origin& origin, std::string subject, Settings settings,
                             std::vector<std::string> other_keys)
    : origin_{origin},
      subject_{std::move(subject)},
      settings_{std::move(settings)},
      other_keys_{std::move(other_keys)} {
  settings_.asked_ = std::make_shared<std::vector<std::string>>();
}

void SettingsAudit::allow_only(std::vector<std::string> known) const {
  for (const auto& [key, value] : settings_.values) {
    if (contains(known, key)) continue;
    known.insert(known.end(), other_keys_.begin(), other_keys_.end());
    throw UsageError{origin_.at(key) + "unknown key " + quote(key) + " in " + subject_ +
                     suggest(key, known)};
  }
}

void SettingsAudit::read(const std::function<void(const Settings&)>& reader) const {
  try {
    reader(settings_);
  } catch (const SettingError& error) {
    const std::string& key = error.key();
    if (error.rule() == SettingError::missing) refuse_missing(key);
    throw UsageError{origin_.at(key) + quote(key) + " of " + subject_ + " " + error.rule()};
  } catch (const std::exception& error) {
    throw UsageError{origin_.at("type") + subject_ + " cannot be made: " + error.what()};
  } catch (...) {
    throw UsageError{origin_.at("type") + subject_ + " threw something that is no std::exception"};
  }
}

void SettingsAudit::refuse_missing(const std::string& key) const {
  for (const auto& [given, value] : settings_.values) {
    if (contains(*settings_.asked_, given) || !resembles(given, key)) continue;
    throw UsageError{origin_.at(given) + subject_ + " has " + quote(given) + " but needs " +
                     quote(key) + suggest(given, {&key, 1})};
  }
  throw UsageError{origin_.at(key) + subject_ + " needs the key " + quote(key)};
}

}  // namespace sakia::impl
