#include "server/api/token.hpp"

#include <sakia/error.hpp>
#include "core/file.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "core/token_text.hpp"
#include "net/http/http_message.hpp"

#include <openssl/crypto.h>

#include <cstdlib>

namespace sakia::impl {

namespace fs = std::filesystem;

Token::Token(std::string_view text, const std::string& source) : text_{parse_token(text, source)} {
  if (text_.empty()) throw UsageError{source + " holds no token; put one there, or remove it"};
}

std::optional<Token> Token::from_environment() {
  const char* text = std::getenv("SAKIA_TOKEN");  // NOLINT(concurrency-mt-unsafe): only read
  if (text == nullptr || *text == '\0') return std::nullopt;
  return Token{text, "SAKIA_TOKEN"};
}

Token Token::from_file(const fs::path& file) {
  ensure_token_file(file);
  Token token{read_file(file), file.string()};
  if ((fs::status(file).permissions() & fs::perms::others_read) != fs::perms::none) {
    log(LogLevel::warn, "every user may read " + file.string() + "; give it the mode 0600");
  }
  return token;
}

bool Token::admits(std::string_view authorization) const {
  constexpr std::string_view scheme = "Bearer ";
  if (!equal_ignoring_case(authorization.substr(0, scheme.size()), scheme)) return false;
  const std::string_view given = trimmed(authorization.substr(scheme.size()));
  const bool fits = given.size() == text_.size();
  // One of another length takes as long: the token is then compared with itself.
  return ::CRYPTO_memcmp(fits ? given.data() : text_.data(), text_.data(), text_.size()) == 0 &&
         fits;
}

}  // namespace sakia::impl
