#include <sakia/settings.hpp>

#include "core/limits.hpp"
#include "core/units.hpp"
#include "triggers/settings_audit.hpp"

namespace sakia {
namespace {

template <class T>
const T& as(const Settings::Value& value, const std::string& key, const char* wanted) {
  const T* typed = std::get_if<T>(&value);
  if (typed == nullptr) throw impl::SettingError{key, std::string{"must be "} + wanted};
  return *typed;
}

template <class T>
T parse(T (*parser)(std::string_view), const std::string& text, const std::string& key) {
  try {
    return parser(text);
  } catch (const UsageError& error) {
    throw impl::SettingError{key, std::string{"is wrong: "} + error.what()};
  }
}

}  // namespace

const Settings::Value* Settings::find(const std::string& key, bool optional) const {
  if (asked_) asked_->push_back(key);
  const auto found = values.find(key);
  if (found != values.end()) return &found->second;
  if (!optional) refuse(key, impl::SettingError::missing);
  return nullptr;
}

bool Settings::has(const std::string& key) const { return find(key, true) != nullptr; }

bool Settings::flag(const std::string& key, std::optional<bool> fallback) const {
  const Value* value = find(key, fallback.has_value());
  return value == nullptr ? *fallback : as<bool>(*value, key, "true or false");
}

std::int64_t Settings::integer(const std::string& key, std::optional<std::int64_t> fallback) const {
  const Value* value = find(key, fallback.has_value());
  return value == nullptr ? *fallback : as<std::int64_t>(*value, key, "a whole number");
}

double Settings::number(const std::string& key, std::optional<double> fallback) const {
  const Value* value = find(key, fallback.has_value());
  if (value == nullptr) return *fallback;
  if (const auto* whole = std::get_if<std::int64_t>(value)) return static_cast<double>(*whole);
  return as<double>(*value, key, "a number");
}

std::string Settings::text(const std::string& key, std::optional<std::string> fallback) const {
  const Value* value = find(key, fallback.has_value());
  return value == nullptr ? *fallback : as<std::string>(*value, key, "text in quotes");
}

std::vector<std::string> Settings::list(const std::string& key,
                                        std::optional<std::vector<std::string>> fallback) const {
  const Value* value = find(key, fallback.has_value());
  if (value == nullptr) return *fallback;
  return as<std::vector<std::string>>(*value, key, R"(a list of texts, such as ["a", "b"])");
}

Duration Settings::duration(const std::string& key, std::optional<Duration> fallback) const {
  const Value* value = find(key, fallback.has_value());
  if (value == nullptr) return *fallback;
  if (const auto* text = std::get_if<std::string>(value)) {
    return parse(impl::parse_duration, *text, key);
  }
  const auto length = as<Duration>(*value, key, R"(a duration with its unit, such as "100ms")");
  if (length < Duration::zero() || length > impl::limits::duration) {
    refuse(key, "must be from zero to ten years");
  }
  return length;
}

std::uint64_t Settings::size(const std::string& key, std::optional<std::uint64_t> fallback) const {
  const Value* value = find(key, fallback.has_value());
  if (value == nullptr) return *fallback;
  if (const auto* text = std::get_if<std::string>(value))
    return parse(impl::parse_size, *text, key);
  const auto bytes = as<std::int64_t>(*value, key, R"(a size, such as 512 or "64KiB")");
  if (bytes < 0) refuse(key, "must not be negative");
  return static_cast<std::uint64_t>(bytes);
}

void Settings::refuse(const std::string& key, const std::string& rule) const {
  throw impl::SettingError{key, rule};
}

}  // namespace sakia
