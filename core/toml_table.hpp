// The TOML files that users write.
#pragma once

#include <sakia/error.hpp>
#include "core/spec.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <limits>
#include <utility>

namespace sakia::impl {

/// One table of a file. Its errors give file, line and key.
class TomlTable {
 public:
  using Keys = std::vector<std::string>;

  TomlTable(const toml::table& table, const std::string& file, std::string subject)
      : table_{table}, subject_{std::move(subject)} {
    origin_.file = file;
    origin_.line = std::max<std::uint32_t>(table.source().begin.line, 1);
    std::vector<std::pair<toml::source_position, std::string>> written;
    for (const auto& [key, value] : table) {
      written.emplace_back(key.source().begin, key.str());
      origin_.key_lines.emplace(key.str(), key.source().begin.line);
    }
    std::sort(written.begin(), written.end());
    for (auto& entry : written) keys_.push_back(std::move(entry.second));
  }

  [[nodiscard]] const Origin& origin() const { return origin_; }
  /// In the order written.
  [[nodiscard]] const Keys& keys() const { return keys_; }
  [[nodiscard]] bool has(const std::string& key) const { return table_.contains(key); }
  [[nodiscard]] bool is_integer(const std::string& key) const { return node(key).is_integer(); }
  [[nodiscard]] bool is_table(const std::string& key) const { return node(key).is_table(); }
  [[nodiscard]] bool is_text(const std::string& key, std::string_view text) const {
    return has(key) && node(key).value_exact<std::string_view>() == text;
  }

  [[noreturn]] void refuse(const std::string& key, const std::string& rule) const {
    throw UsageError{origin_.at(key) + quote(key) + " of " + subject_ + " " + rule};
  }

  [[noreturn]] void refuse_unknown(const std::string& key, const Keys& valid) const {
    throw UsageError{origin_.at(key) + "unknown key " + quote(key) + " in " + subject_ +
                     suggest(key, valid)};
  }

  /// Refuses every key but `valid`.
  void allow(const Keys& valid) const {
    for (const std::string& key : keys_) {
      if (std::ranges::count(valid, key) == 0) refuse_unknown(key, valid);
    }
  }

  void require(const Keys& needed) const {
    for (const std::string& key : needed) {
      if (has(key)) continue;
      for (const std::string& other : keys_) {
        if (resembles(other, key)) refuse_unknown(other, {key});
      }
      throw UsageError{origin_.at(key) + subject_ + " needs the key " + quote(key)};
    }
  }

  /// Leaves `value` as it is if the key is absent.
  template <class T>
  void read(const std::string& key, T& value) const {
    if (has(key)) convert(key, value);
  }

  template <class T>
  void read(const std::string& key, std::optional<T>& value) const {
    if (has(key)) convert(key, value.emplace());
  }

  /// Other counts start at 1.
  void read_from_zero(const std::string& key, std::uint32_t& value) const {
    if (has(key)) convert(key, value, 0);
  }

  void read_size(const std::string& key, std::optional<std::uint64_t>& value) const {
    if (!has(key) || is_integer(key)) return read(key, value);
    value = parsed(key, R"(must be a size in quotes, such as "64MiB")", parse_size);
  }

  [[nodiscard]] std::vector<std::filesystem::path> paths(
      const std::string& key, const std::filesystem::path& folder) const {
    if (!has(key)) return {};
    const auto* one = node(key).as_string();
    const char* form = "must be a path in quotes, or a list of them";
    std::vector<std::filesystem::path> paths;
    for (const std::string& name : one != nullptr ? Keys{one->get()} : texts(key, form)) {
      if (name.empty() || name.find('\0') != std::string::npos) refuse(key, form);
      paths.push_back(folder / name);
    }
    if (paths.empty()) refuse(key, "names no file");
    return paths;
  }

  [[nodiscard]] Settings::Value setting(const std::string& key) const {
    const toml::node& value = node(key);
    if (const auto* flag = value.as_boolean()) return flag->get();
    if (const auto* integer = value.as_integer()) return integer->get();
    if (const auto* number = value.as_floating_point()) return number->get();
    if (const auto* text = value.as_string()) return text->get();
    return texts(key, "must be text in quotes, a list of such, a number, true or false");
  }

  /// `form` shows how to write it.
  [[nodiscard]] TomlTable table(const std::string& key, std::string subject,
                                const std::string& form) const {
    const auto* inner = node(key).as_table();
    if (inner == nullptr) refuse(key, "must be a table, such as " + form);
    return {*inner, origin_.file, std::move(subject)};
  }

  [[nodiscard]] std::vector<TomlTable> tables(const std::string& key, const char* subject) const {
    const auto* list = node(key).as_array();
    if (list == nullptr || !(list->empty() || list->is_array_of_tables())) {
      refuse(key, "must be a list of tables; start each with [[" + key + "]]");
    }
    std::vector<TomlTable> tables;
    for (const toml::node& item : *list)
      tables.emplace_back(*item.as_table(), origin_.file, subject);
    return tables;
  }

 private:
  [[nodiscard]] const toml::node& node(const std::string& key) const { return *table_.get(key); }

  template <class T>
  [[nodiscard]] T exactly(const std::string& key, const char* form) const {
    auto value = node(key).value_exact<T>();
    if (!value) refuse(key, form);
    return std::move(*value);
  }

  [[nodiscard]] Keys texts(const std::string& key, const char* form) const {
    const auto* list = node(key).as_array();
    if (list == nullptr) refuse(key, form);
    Keys texts;
    for (const toml::node& item : *list) {
      if (!item.is_string()) refuse(key, form);
      texts.push_back(item.as_string()->get());
    }
    return texts;
  }

  void convert(const std::string& key, std::string& value) const {
    value = exactly<std::string>(key, "must be text in quotes");
  }

  void convert(const std::string& key, bool& value) const {
    value = exactly<bool>(key, "must be true or false, without quotes");
  }

  void convert(const std::string& key, Keys& value) const {
    value = texts(key, R"(must be a list of texts in quotes, such as ["a", "b"])");
  }

  template <class T>
  T parsed(const std::string& key, const char* form, T (*parse)(std::string_view)) const {
    const auto text = exactly<std::string>(key, form);
    try {
      return parse(text);
    } catch (const UsageError& error) {
      refuse(key, std::string{"is wrong: "} + error.what());
    }
  }

  void convert(const std::string& key, Duration& value) const {
    value = parsed(key, R"(must be a duration in quotes, such as "2s")", parse_duration);
  }

  void convert(const std::string& key, Rate& value) const {
    value = parsed(key, R"(must be a rate in quotes, such as "50/s")", parse_rate);
  }

  template <std::unsigned_integral Count>
  void convert(const std::string& key, Count& value, int least = 1) const {
    const auto number = exactly<std::int64_t>(key, "must be a whole number, without quotes");
    if (number < least) refuse(key, "must be at least " + std::to_string(least));
    if (!std::in_range<Count>(number)) {
      refuse(key, "must be at most " + std::to_string(std::numeric_limits<Count>::max()));
    }
    value = static_cast<Count>(number);
  }

  const toml::table& table_;
  std::string subject_;
  Origin origin_;
  Keys keys_;
};

/// Throws `UsageError` with `file` and the line.
toml::table parse_toml(const std::string& text, const std::string& file);

}  // namespace sakia::impl
