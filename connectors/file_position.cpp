#include "connectors/file_position.hpp"

#include <sakia/error.hpp>
#include "core/fd.hpp"

#include <fmt/format.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <locale>
#include <sstream>

namespace sakia::impl {
namespace {

constexpr int file_position_format = 1;

}  // namespace

std::uint64_t stable_hash(std::string_view bytes) { return XXH64(bytes.data(), bytes.size(), 0); }

std::size_t read_file_at(int fd, std::span<char> into, std::uint64_t offset) {
  std::size_t size = 0;
  while (size < into.size()) {
    const ssize_t got =
        ::pread(fd, into.data() + size, into.size() - size, static_cast<off_t>(offset + size));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) throw_errno("cannot read a file");
    if (got > 0) size += static_cast<std::size_t>(got);
  }
  return size;
}

std::optional<FileEnds> FileEnds::read(int fd, std::uint64_t length) {
  const std::size_t part = std::min<std::uint64_t>(length, size);
  FileEnds ends{std::string(part, '\0'), std::string(part, '\0')};
  const bool is_whole =
      read_file_at(fd, ends.head, 0) == part && read_file_at(fd, ends.tail, length - part) == part;
  return is_whole ? std::optional{std::move(ends)} : std::nullopt;
}

void FileEnds::append(std::string_view bytes) {
  head += bytes.substr(0, size - head.size());
  tail += bytes.substr(bytes.size() - std::min(bytes.size(), size));
  tail.erase(0, tail.size() - std::min(tail.size(), size));
}

FileMarks FileEnds::marks() const {
  const std::string_view first_line = std::string_view{head}.substr(0, head.find_first_of("\r\n"));
  return {stable_hash(first_line), stable_hash(head), stable_hash(tail)};
}

std::optional<FilePosition> FilePosition::parse(const std::string& text) {
  std::istringstream in{text};
  in.imbue(std::locale::classic());
  std::string kind;
  int format = 0;
  if (!(in >> kind >> format) || kind != "file") return std::nullopt;
  if (format != file_position_format) {
    throw Fatal{"a stored position has the format " + std::to_string(format) +
                ", which needs a newer Sakia"};
  }
  FilePosition made;
  in >> made.inode >> made.offset >> made.marks.first_line >> made.marks.head >> made.marks.tail >>
      made.since >> made.path;
  in.ignore();
  std::getline(in, made.name, '/');
  std::getline(in, made.first_name, '/');
  if (!in) throw Fatal{"a stored position is damaged; give the source a new \"name\""};
  return made;
}

std::string FilePosition::text() const {
  return fmt::format("file {} {} {} {} {} {} {} {} {}/{}/", file_position_format, inode, offset,
                     marks.first_line, marks.head, marks.tail, since, path, name, first_name);
}

bool FilePosition::fits(int fd) const {
  const auto ends = FileEnds::read(fd, offset);
  return ends && ends->marks() == marks;
}

}  // namespace sakia::impl
