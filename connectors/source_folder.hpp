#pragma once

#include <sakia/connector.hpp>
#include "core/fd.hpp"

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

struct stat;

namespace sakia::impl {

/// What changes when a file is written.
struct FileState {
  static FileState of(const struct stat& status);

  std::uint64_t size = 0;
  std::int64_t modified = 0;  ///< In nanoseconds since 1970.

  friend bool operator==(const FileState&, const FileState&) = default;
};

/// By the clock that files are stamped with.
std::int64_t file_time_now();

/// The folder of a file source's `path`, and the pattern of names in it.
class SourceFolder {
 public:
  struct Entry {
    std::string name;
    std::uint64_t inode = 0;
    FileState stamp;
    bool matches = false;
  };

  /// `context` must outlive it.
  SourceFolder(const ConnectorContext& context, std::filesystem::path path);

  static bool has_wildcard(const std::string& text) {
    return text.find_first_of("*?[") != std::string::npos;
  }

  /// All its regular files by name, each once. None if it does not exist. Throws `Error`.
  std::vector<Entry> list();
  /// No descriptor if another file has that name by now, or none. Throws `Error`.
  [[nodiscard]] Fd open(const std::string& name, std::uint64_t inode) const;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// As of the last `list`. It may be none.
  [[nodiscard]] const Fd& fd() const { return fd_; }

 private:
  /// For an app that may read the one file, and not its folder.
  [[nodiscard]] std::vector<Entry> list_file() const;
  void add(std::vector<Entry>& entries, std::string name, const struct stat& status) const;
  [[nodiscard]] std::uint64_t inode_of(const struct stat& status) const;

  const ConnectorContext& context_;
  const std::filesystem::path path_;
  const std::string pattern_ = path_.filename();
  Fd fd_;
  std::optional<std::uint64_t> device_;
};

}  // namespace sakia::impl
