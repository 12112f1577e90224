#include "server/api/token.hpp"

#include "core/fd.hpp"
#include "core/file.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "core/token_text.hpp"
#include "net/http_message.hpp"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <sys/random.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

std::string random_text() {
  std::array<unsigned char, 32> bytes{};
  if (::getentropy(bytes.data(), bytes.size()) != 0) throw_errno("cannot make a token");
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const unsigned byte : bytes) text.append({digits[byte / 16], digits[byte % 16]});
  return text;
}

/// It is private from the start, and has its name only once it is whole.
void make_token_file(const fs::path& file) {
  const std::string failure = "cannot write " + file.string();
  const std::string draft = file.string() + ".draft";
  ::unlink(draft.c_str());
  const Fd out = checked_fd(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
                            failure.c_str());
  write_all(out.get(), random_text() + "\n", file.native());
  if (::fsync(out.get()) != 0 || ::rename(draft.c_str(), file.c_str()) != 0) throw_errno(failure);
}

}  // namespace

Token::Token(std::string_view text, const std::string& source) : text_{parse_token(text, source)} {
  if (text_.empty()) throw UsageError{source + " holds no token; put one there, or remove it"};
}

std::optional<Token> Token::from_environment() {
  const char* text = std::getenv("SAKIA_TOKEN");  // NOLINT(concurrency-mt-unsafe): only read
  if (text == nullptr || *text == '\0') return std::nullopt;
  return Token{text, "SAKIA_TOKEN"};
}

Token Token::from_file(const fs::path& file) {
  if (!fs::exists(fs::symlink_status(file))) make_token_file(file);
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
