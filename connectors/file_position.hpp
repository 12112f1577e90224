// How far one file has been read, and how to know that file again. See docs/storage.md.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Hashes of what has been read of a file.
struct FileMarks {
  std::uint64_t first_line = 0;
  std::uint64_t head = 0;
  std::uint64_t tail = 0;

  friend bool operator==(const FileMarks&, const FileMarks&) = default;
};

/// The first and the last bytes of a file's start.
struct FileEnds {
  static constexpr std::size_t size = 1024;

  /// Of the first `length` bytes. None if the file is shorter. Throws `Error`.
  static std::optional<FileEnds> read(int fd, std::uint64_t length);

  void append(std::string_view bytes);
  [[nodiscard]] FileMarks marks() const;

  friend bool operator==(const FileEnds&, const FileEnds&) = default;

  std::string head;
  std::string tail;
};

struct FilePosition {
  /// None if it is no file's. Throws `Fatal` for a newer format.
  static std::optional<FilePosition> parse(const std::string& text);
  [[nodiscard]] std::string text() const;

  /// Whether that file starts with what has been read.
  [[nodiscard]] bool fits(int fd) const;

  std::uint64_t inode = 0;
  std::uint64_t offset = 0;
  FileMarks marks = FileEnds{}.marks();
  std::int64_t since = 0;  ///< When it was first seen, in nanoseconds since 1970.
  std::uint64_t path = 0;  ///< A hash of the source's setting.
  std::string name;        ///< The last that it was seen under.
  std::string first_name;  ///< Before any rotation.
};

std::uint64_t stable_hash(std::string_view bytes);

/// Fills `into` unless the file ends first, and returns the size. Throws `Error`.
std::size_t read_file_at(int fd, std::span<char> into, std::uint64_t offset);

}  // namespace sakia::impl
