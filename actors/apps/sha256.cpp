#include "actors/apps/sha256.hpp"

#include <sakia/error.hpp>

#include <endian.h>
#include <openssl/evp.h>

#include <array>
#include <utility>

namespace sakia::impl {

Sha256::Sha256() : context_{EVP_MD_CTX_new(), EVP_MD_CTX_free} {
  if (!context_ || EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) != 1) {
    throw Error{"OpenSSL offers no SHA-256; check its configuration"};
  }
}

void Sha256::append(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  field_size_ += bytes.size();
}

void Sha256::end_field() {
  const std::uint64_t size = htobe64(std::exchange(field_size_, 0));
  EVP_DigestUpdate(context_.get(), &size, sizeof size);
}

std::string Sha256::finish() {
  constexpr std::size_t kept = 16;
  constexpr std::string_view digits = "0123456789abcdef";
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr);
  std::string text;
  for (std::size_t i = 0; i < kept; ++i) text += {digits[digest[i] / 16], digits[digest[i] % 16]};
  return text;
}

}  // namespace sakia::impl
