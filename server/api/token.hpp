#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace sakia::impl {

/// The secret that opens the server. It is never empty, and no message shows it. Immutable.
class Token {
 public:
  /// From SAKIA_TOKEN, unless that is unset or empty. Throws `UsageError` if no header can carry
  /// it.
  static std::optional<Token> from_environment();
  /// Makes the file if it is missing. Throws `UsageError` or `Error`.
  static Token from_file(const std::filesystem::path& file);

  /// For the value of an Authorization header. Its time does not depend on the token's bytes.
  [[nodiscard]] bool admits(std::string_view authorization) const;

 private:
  Token(std::string_view text, const std::string& source);

  std::string text_;
};

}  // namespace sakia::impl
