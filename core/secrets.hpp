#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// The values of an app's secrets, as one start of its processes has them. It never changes.
class Secrets {
 public:
  using Values = std::map<std::string, std::string>;

  explicit Secrets(Values values);
  Secrets(const Secrets&) = delete;

  [[nodiscard]] const Values& values() const { return values_; }

  /// `text` with "[secret]" for each value in it. Parts of a value, from 12 bytes on, are hidden
  /// too, since text gets cut, split into lines and escaped.
  [[nodiscard]] std::string redact(std::string_view text) const;

 private:
  /// Of the longest of `pieces_` that `text` starts with, or 0.
  [[nodiscard]] std::size_t match_size(std::string_view text) const;

  const Values values_;
  std::vector<std::string_view> pieces_;  ///< Every part of 12 bytes, sorted.
  std::vector<std::string_view> short_values_;
};

/// Null for an app that has none.
using SecretsPtr = std::shared_ptr<const Secrets>;

SecretsPtr make_secrets(Secrets::Values values);
/// Those of `names` that this process's environment has.
SecretsPtr secrets_from_environment(const std::vector<std::string>& names);

inline std::string redact(const SecretsPtr& secrets, std::string_view text) {
  return secrets ? secrets->redact(text) : std::string{text};
}

/// Letters, digits and "_", with no digit first.
bool is_variable_name(std::string_view name);

}  // namespace sakia::impl
