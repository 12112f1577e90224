#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Encrypts secrets with AES-256-GCM, under the SHA-256 of the text in a file. Thread-safe.
class SecretKey {
 public:
  /// Makes the file if there is none. Throws `Error`.
  explicit SecretKey(std::filesystem::path file);

  [[nodiscard]] const std::filesystem::path& file() const { return file_; }
  /// Names the key, and gives nothing of it away.
  [[nodiscard]] const std::string& id() const { return id_; }

  /// The result opens only as the secret with that ID.
  [[nodiscard]] std::string seal(std::string_view secret, std::string_view value) const;
  /// Throws `Error` with the end of a sentence about the secret.
  [[nodiscard]] std::string open(std::string_view secret, std::string_view sealed) const;

 private:
  std::filesystem::path file_;
  std::array<unsigned char, 32> bytes_{};
  std::string id_;
};

}  // namespace sakia::impl
