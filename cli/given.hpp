#pragma once

#include <sakia/app.hpp>
#include <sakia/error.hpp>

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia::impl {

using Words = std::vector<std::string>;

/// The arguments of one command, once they have been split. Its calls throw `UsageError`.
class Arguments {
 public:
  /// Each name, such as "--entry" or "APP", then its value, in the order of the command line.
  Arguments(std::string command, Words pairs)
      : command_{std::move(command)}, pairs_{std::move(pairs)} {}

  [[nodiscard]] const std::string& command() const { return command_; }
  [[nodiscard]] const Words& pairs() const { return pairs_; }

  [[nodiscard]] Words all(std::string_view name) const;
  [[nodiscard]] bool has(std::string_view name) const { return !all(name).empty(); }
  [[nodiscard]] bool flag(std::string_view name) const;
  /// The values of a repeatable option that names files.
  [[nodiscard]] std::vector<std::filesystem::path> paths(const std::string& name) const;
  /// Empty if it was not given.
  [[nodiscard]] std::string text(const std::string& name) const;
  [[nodiscard]] std::string required(const std::string& name) const;
  /// From 1 to `most`.
  [[nodiscard]] std::optional<std::size_t> count(const std::string& name, std::size_t most) const;

  template <class Parse>
  auto parsed(const std::string& name, Parse parse) const -> std::optional<decltype(parse(""))> {
    const std::string value = text(name);
    if (value.empty()) return std::nullopt;
    try {
      return parse(value);
    } catch (const UsageError& error) {
      throw UsageError{name + ": " + error.what()};
    }
  }

  /// Each `--input` and `--text`, in their order. A `key` replaces a file's name.
  [[nodiscard]] std::vector<Input> inputs(const InputOptions& labels = {}) const;
  [[nodiscard]] CallOptions call_options() const;

 private:
  std::string command_;
  Words pairs_;
};

template <auto Parse>
auto above_zero(std::string_view text) {
  const auto value = Parse(text);
  if (value == decltype(value){}) throw UsageError{"it must be more than zero"};
  return value;
}

}  // namespace sakia::impl
