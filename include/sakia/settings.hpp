#pragma once

#include <sakia/error.hpp>
#include <sakia/time.hpp>

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace sakia {

namespace impl {
class SettingsAudit;
}

/// A trigger's own keys, from its manifest entry or from C++.
///
/// A getter throws `UsageError` if the value has another type, or if there is neither a value nor
/// a fallback. Read all settings in the trigger's constructor: a key that it does not ask for is
/// an error too. Sakia adds the file and line to each.
class SAKIA_API Settings {
 public:
  using Value =
      std::variant<bool, std::int64_t, double, std::string, Duration, std::vector<std::string>>;

  Settings() = default;
  Settings(std::initializer_list<std::pair<const std::string, Value>> entries) : values{entries} {}

  [[nodiscard]] bool has(const std::string& key) const;

  [[nodiscard]] bool flag(const std::string& key, std::optional<bool> fallback = {}) const;
  [[nodiscard]] std::int64_t integer(const std::string& key,
                                     std::optional<std::int64_t> fallback = {}) const;
  /// With or without a fraction.
  [[nodiscard]] double number(const std::string& key, std::optional<double> fallback = {}) const;
  [[nodiscard]] std::string text(const std::string& key,
                                 std::optional<std::string> fallback = {}) const;
  [[nodiscard]] std::vector<std::string> list(
      const std::string& key, std::optional<std::vector<std::string>> fallback = {}) const;
  /// Such as "100ms"; from zero to ten years.
  [[nodiscard]] Duration duration(const std::string& key,
                                  std::optional<Duration> fallback = {}) const;
  /// In bytes, such as 512 or "64KiB".
  [[nodiscard]] std::uint64_t size(const std::string& key,
                                   std::optional<std::uint64_t> fallback = {}) const;

  /// Throws the `UsageError` for a value that breaks a rule of yours, such as "must be even".
  [[noreturn]] void refuse(const std::string& key, const std::string& rule) const;

  std::map<std::string, Value> values;

 private:
  friend class impl::SettingsAudit;

  /// Null if the key is absent, which is an error unless it is `optional`.
  [[nodiscard]] const Value* find(const std::string& key, bool optional) const;

  /// Set only on the copy with which an app is checked, on one thread.
  std::shared_ptr<std::vector<std::string>> asked_;
};

}  // namespace sakia
