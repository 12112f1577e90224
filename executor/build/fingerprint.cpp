#include "executor/build/fingerprint.hpp"

#include <sakia/error.hpp>
#include "core/file.hpp"

#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <system_error>
#include <unordered_set>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// Longer than a tick of the clock that stamps files.
constexpr Duration settling_time = 50ms;

std::string digest_of_file(const fs::path& path) {
  // A compiler's list may name anything, and a device might never end.
  if (std::error_code absent; !fs::is_regular_file(path, absent)) return {};
  try {
    return digest_of(read_file(path));
  } catch (const Error&) {
    return {};
  }
}

std::string digest_of_folder(const fs::path& path, std::span<const Fingerprint> files) {
  // A header that `__has_include` asks for is listed as a folder, since it need not be there.
  if (std::error_code absent; fs::is_regular_file(path.parent_path(), absent)) return "a file";
  std::unordered_set<std::string_view> wanted;
  for (const Fingerprint& file : files) {
    wanted.insert(std::string_view{file.path}.substr(file.path.rfind('/') + 1));
  }
  std::vector<std::string> names;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator{path, absent}) {
    std::string name = entry.path().filename();
    if (wanted.contains(name)) names.push_back(std::move(name));
  }
  std::ranges::sort(names);
  return digest_of(names);
}

}  // namespace

std::string digest_of(std::string_view bytes) {
  XXH128_canonical_t hash;
  XXH128_canonicalFromHash(&hash, XXH3_128bits(bytes.data(), bytes.size()));
  constexpr std::string_view hex = "0123456789abcdef";
  std::string digits;
  for (const unsigned char byte : hash.digest) digits += {hex[byte / 16], hex[byte % 16]};
  return digits;
}

std::string digest_of(const std::vector<std::string>& parts) {
  std::string all;
  for (const std::string& part : parts) all += std::to_string(part.size()) + ":" + part;
  return digest_of(all);
}

std::optional<FileStamp> stamp_of(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  const Duration changed =
      std::chrono::seconds{status.st_ctim.tv_sec} + Duration{status.st_ctim.tv_nsec};
  // Some file systems round down to one or two seconds.
  const Duration rounding = status.st_ctim.tv_nsec == 0 ? 2s : 0s;
  return FileStamp{std::to_string(status.st_ino) + "," + std::to_string(status.st_size) + "," +
                       std::to_string(changed.count()) + "," +
                       std::to_string(status.st_mtim.tv_sec),
                   Time{changed + rounding}};
}

const std::optional<FileStamp>& Inspector::stamp(const std::string& path) {
  const auto [entry, added] = stamps_.try_emplace(path);
  // Joined as text: for a thousand headers, parsing them as paths would take milliseconds.
  if (added) entry->second = stamp_of(path.starts_with('/') ? path : folder_.native() + "/" + path);
  return entry->second;
}

std::vector<Fingerprint> Inspector::refresh(std::span<const Fingerprint> known) {
  std::vector<Fingerprint> fresh{known.begin(), known.end()};
  for (Fingerprint& print : fresh) {
    const auto& now = stamp(print.path);
    if (now && now->text == print.stamp) continue;
    const fs::path path = folder_ / print.path;
    print.digest = print.path.ends_with('/') ? digest_of_folder(path, known) : digest_of_file(path);
    print.stamp = now && now->changed + settling_time < moment_ ? now->text : "";
  }
  return fresh;
}

}  // namespace sakia::impl
