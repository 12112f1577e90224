// Tells whether files still hold what they held, mostly without reading them.
#pragma once

#include <sakia/time.hpp>

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace sakia::impl {

/// 128 bits of hash, as 32 hexadecimal digits.
std::string digest_of(std::string_view bytes);
/// The same for a list; another split of the same bytes gives another digest.
std::string digest_of(const std::vector<std::string>& parts);

/// What the file system says of a file. Every edit changes it, even one that restores the mtime,
/// unless it falls in the same clock tick as the one before.
struct FileStamp {
  std::string text;
  Time changed;  ///< No change that it reflects was later than this.

  friend bool operator==(const FileStamp&, const FileStamp&) = default;
};

/// None if nothing is there.
std::optional<FileStamp> stamp_of(const std::string& path);

/// A file's digest covers its bytes. A folder's covers which of the names of a build's files it
/// has, so that a new header which would be found in place of another is noticed.
struct Fingerprint {
  std::string path;  ///< Absolute, or from the app's folder. A folder's ends in a slash.
  std::string digest;
  std::string stamp;  ///< Vouches for the digest. Empty if it was too new for that.

  friend bool operator==(const Fingerprint&, const Fingerprint&) = default;
};

/// Takes fingerprints for one app. It looks at a path's stamp once, so use it for one moment only.
class Inspector {
 public:
  explicit Inspector(std::filesystem::path folder) : folder_{std::move(folder)} {}

  /// Today's fingerprints of the same paths. It reads those whose stamps differ, and gives what it
  /// cannot read an empty digest.
  std::vector<Fingerprint> refresh(std::span<const Fingerprint> known);

 private:
  const std::optional<FileStamp>& stamp(const std::string& path);

  std::filesystem::path folder_;
  Time moment_ = std::chrono::system_clock::now();
  std::unordered_map<std::string, std::optional<FileStamp>> stamps_;
};

}  // namespace sakia::impl
