#include "core/token_text.hpp"

#include <sakia/error.hpp>
#include "core/byte_order_mark.hpp"
#include "core/fd.hpp"
#include "core/file.hpp"

#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace sakia::impl {
namespace {

std::string random_text() {
  std::array<unsigned char, 32> bytes{};
  if (::getentropy(bytes.data(), bytes.size()) != 0) throw_errno("cannot make a token");
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const unsigned byte : bytes) text.append({digits[byte / 16], digits[byte % 16]});
  return text;
}

}  // namespace

bool fits_header(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

std::string parse_token(std::string_view text, const std::string& source) {
  constexpr std::string_view blanks = " \t\r\n";
  text = without_byte_order_mark(text);
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  text = text.substr(0, text.find_last_not_of(blanks) + 1);
  if (fits_header(text)) return std::string{text};
  throw UsageError{"the token from " + source + " must be one line of printable ASCII"};
}

void ensure_token_file(const std::filesystem::path& file) {
  if (exists(symlink_status(file))) return;
  const std::string failure = "cannot write " + file.string();
  const std::string draft = file.string() + ".draft";
  ::unlink(draft.c_str());
  const Fd out = checked_fd(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
                            failure.c_str());
  write_all(out.get(), random_text() + "\n", file.native());
  if (::fsync(out.get()) != 0 || ::rename(draft.c_str(), file.c_str()) != 0) throw_errno(failure);
}

}  // namespace sakia::impl
