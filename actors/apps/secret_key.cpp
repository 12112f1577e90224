#include "actors/apps/secret_key.hpp"

#include <sakia/error.hpp>
#include "actors/apps/sha256.hpp"
#include "buckets/stored_secrets.hpp"
#include "core/fd.hpp"
#include "core/file.hpp"
#include "core/text.hpp"
#include "core/token_text.hpp"

#include <fcntl.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <sys/file.h>
#include <unistd.h>

#include <memory>
#include <optional>
#include <utility>

namespace sakia::impl {
namespace {

constexpr std::size_t least_key_text = 32;
constexpr int nonce_size = 12;
constexpr int tag_size = 16;

const unsigned char* unsigned_bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

unsigned char* writable_bytes(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

/// Servers that start together share the file, so only one of them may make it.
void make_key_file(const std::filesystem::path& file) {
  namespace fs = std::filesystem;
  const std::string failure = "cannot make " + file.string();
  std::error_code error;
  if (fs::create_directories(file.parent_path(), error)) {
    fs::permissions(file.parent_path(), fs::perms::owner_all, error);
  }
  if (error) throw Error{failure + ": " + error.message()};
  const Fd folder =
      checked_fd(::open(file.parent_path().c_str(), O_RDONLY | O_CLOEXEC), failure.c_str());
  if (::flock(folder.get(), LOCK_EX) != 0) throw_errno(failure);
  ensure_token_file(file);
  if (::fsync(folder.get()) != 0) throw_errno(failure);
}

struct GcmInput {
  bool encrypts = false;
  const unsigned char* key = nullptr;
  std::string_view nonce;
  std::string_view label;  ///< Authenticated, and not encrypted.
  std::string_view text;
};

/// Encrypting sets `tag`. Decrypting checks it, and gives none if it is wrong.
std::optional<std::string> run_gcm(const GcmInput& input, std::string& tag) {
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> owner{EVP_CIPHER_CTX_new(),
                                                                         EVP_CIPHER_CTX_free};
  EVP_CIPHER_CTX* cipher = owner.get();
  std::string out(input.text.size(), '\0');
  int size = 0;
  const auto feed = [&](unsigned char* to, std::string_view from) {
    return EVP_CipherUpdate(cipher, to, &size, unsigned_bytes(from), static_cast<int>(from.size()));
  };
  const auto pass_tag = [&](int way) {
    return EVP_CIPHER_CTX_ctrl(cipher, way, tag_size, tag.data()) == 1;
  };
  const bool has_worked =
      cipher != nullptr &&
      EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), nullptr, input.key, unsigned_bytes(input.nonce),
                        input.encrypts ? 1 : 0) == 1 &&
      feed(nullptr, input.label) == 1 && feed(writable_bytes(out), input.text) == 1 &&
      (input.encrypts || pass_tag(EVP_CTRL_GCM_SET_TAG)) &&
      EVP_CipherFinal_ex(cipher, writable_bytes(out) + out.size(), &size) == 1 &&
      (!input.encrypts || pass_tag(EVP_CTRL_GCM_GET_TAG));
  return has_worked ? std::optional{std::move(out)} : std::nullopt;
}

}  // namespace

SecretKey::SecretKey(std::filesystem::path file) : file_{std::move(file)} {
  if (std::error_code absent; !std::filesystem::exists(file_, absent)) make_key_file(file_);
  const std::string text = parse_token(read_file(file_), file_.string());
  if (text.size() < least_key_text) {
    throw UsageError{file_.string() + " must hold a random key of at least 32 characters; " +
                     "\"openssl rand -hex 32\" prints one"};
  }
  if (EVP_Digest(text.data(), text.size(), bytes_.data(), nullptr, EVP_sha256(), nullptr) != 1) {
    throw Error{"OpenSSL cannot hash the key in " + file_.string()};
  }
  Sha256 id;
  id.add_field("key ID");
  id.add_field(text);
  id_ = id.finish().substr(0, secret_key_id_size);
}

std::string SecretKey::seal(std::string_view secret, std::string_view value) const {
  std::string nonce(nonce_size, '\0');
  std::string tag(tag_size, '\0');
  const auto text = RAND_bytes(writable_bytes(nonce), nonce_size) == 1
                        ? run_gcm({true, bytes_.data(), nonce, secret, value}, tag)
                        : std::nullopt;
  if (!text) throw Error{"OpenSSL cannot encrypt the secret"};
  return sealed_secret_version + id_ + nonce + tag + *text;
}

std::string SecretKey::open(std::string_view secret, std::string_view sealed) const {
  const std::string_view needed = key_id_of(sealed);
  if (needed.empty()) throw Error{"was stored by a newer Sakia"};
  if (needed != id_) {
    throw Error{"needs the key " + printable(needed) + ", but " + file_.string() +
                " holds the key " + id_};
  }
  sealed.remove_prefix(1 + secret_key_id_size);
  if (sealed.size() < nonce_size + tag_size) throw Error{"is damaged"};
  std::string tag{sealed.substr(nonce_size, tag_size)};
  auto value = run_gcm({false, bytes_.data(), sealed.substr(0, nonce_size), secret,
                        sealed.substr(nonce_size + tag_size)},
                       tag);
  if (!value) throw Error{"is damaged"};
  return std::move(*value);
}

}  // namespace sakia::impl
