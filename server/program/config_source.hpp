// How the server's settings are read, whether they are options or keys of a table.
#pragma once

#include "core/toml_table.hpp"

namespace sakia::impl {

inline auto size_within(std::uint64_t least, std::uint64_t most) {
  return [=](std::string_view text) {
    const std::uint64_t size = parse_size(text);
    if (size >= least && size <= most) return size;
    throw UsageError{"it must be from " + format_size(least) + " to " + format_size(most)};
  };
}

inline auto path_from(const std::filesystem::path& folder) {
  return [folder](std::string_view text) {
    if (text.empty() || text.find('\0') != std::string_view::npos) {
      throw UsageError{"it must be a path"};
    }
    return folder / text;
  };
}

/// Where settings are written, as text.
class SettingSource {
 public:
  /// Leaves `value` as it is if the setting is absent.
  template <class T, class Parse>
  void read(const std::string& key, T& value, Parse parse) {
    const std::optional<std::string> text = find(key);
    try {
      if (text) value = parse(*text);
    } catch (const UsageError& error) {
      refuse(key, error.what());
    }
  }

 protected:
  ~SettingSource() = default;

 private:
  virtual std::optional<std::string> find(const std::string& key) = 0;
  virtual void refuse(const std::string& key, const std::string& fault) const = 0;
};

class TableSource final : public SettingSource {
 public:
  explicit TableSource(TomlTable table) : table_{std::move(table)} {}

  /// Refuses every key that was not read, but for `others`.
  void finish(const TomlTable::Keys& others = {}) {
    known_.insert(known_.end(), others.begin(), others.end());
    table_.allow(known_);
  }

 private:
  std::optional<std::string> find(const std::string& key) override {
    known_.push_back(key);
    if (table_.has(key) && table_.is_integer(key)) {
      return std::to_string(std::get<std::int64_t>(table_.setting(key)));
    }
    std::optional<std::string> text;
    table_.read(key, text);
    return text;
  }

  void refuse(const std::string& key, const std::string& fault) const override {
    table_.refuse(key, "is wrong: " + fault);
  }

  TomlTable table_;
  TomlTable::Keys known_;
};

}  // namespace sakia::impl
