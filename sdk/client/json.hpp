#pragma once

#include <sakia/time.hpp>

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia::impl::remote {

/// A read-only part of a server's answer. What is absent, null or of another type reads as empty,
/// zero or false. It keeps the JSON library, which is slow to compile, in one source.
class Json {
 public:
  /// Gives null for text that is not JSON.
  static Json parse(std::string_view text);

  /// False for null.
  explicit operator bool() const { return value_ != nullptr; }

  [[nodiscard]] Json operator[](const char* key) const;
  [[nodiscard]] std::vector<Json> items() const;
  [[nodiscard]] std::vector<std::pair<std::string, Json>> members() const;

  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::uint64_t count() const;
  [[nodiscard]] bool flag() const;
  /// From RFC 3339 in UTC.
  [[nodiscard]] std::optional<Time> time() const;

  /// In ASCII, with no control characters but line breaks. A negative `indent` gives one line.
  [[nodiscard]] std::string dump(int indent) const;

 private:
  [[nodiscard]] Json part(const nlohmann::ordered_json& value) const;

  std::shared_ptr<const nlohmann::ordered_json> value_;  ///< Shares the whole answer.
};

}  // namespace sakia::impl::remote
