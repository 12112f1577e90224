#pragma once

#include <sakia/error.hpp>
#include <sakia/trigger.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sakia::impl {

/// A request's query. Its calls throw `UsageError`, which names the key.
class Query {
 public:
  /// `keys` are those that it may have, separated by spaces. `param.NAME` stands for any name.
  Query(std::string_view text, std::string_view keys);

  /// Null if it is absent.
  [[nodiscard]] const std::string* find(std::string_view key) const;

  template <class Parse>
  auto parsed(std::string_view key, Parse parse) const -> std::optional<decltype(parse(""))> {
    const std::string* value = find(key);
    if (value == nullptr) return std::nullopt;
    try {
      return parse(*value);
    } catch (const UsageError& error) {
      throw UsageError{"the query's " + std::string{key} + ": " + error.what()};
    }
  }

  /// It must not be empty.
  [[nodiscard]] std::optional<std::string> text(std::string_view key) const;
  [[nodiscard]] bool flag(std::string_view key) const;
  [[nodiscard]] std::optional<std::uint64_t> number(std::string_view key, std::uint64_t least,
                                                    std::uint64_t most) const;
  /// Zero if it is absent.
  [[nodiscard]] Duration duration(std::string_view key) const;
  [[nodiscard]] std::optional<Duration> timeout() const;
  [[nodiscard]] const Params& params() const { return params_; }

 private:
  Params values_;
  Params params_;
};

}  // namespace sakia::impl
