#include "sdk/client/upload.hpp"

#include "buckets/store/mapping.hpp"
#include "core/file.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "net/http/object_stream.hpp"
#include "sdk/runtime/each_input.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <variant>

namespace sakia::impl::remote {
namespace {

Fd open_input(const std::string& path) {
  Fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file) throw_unreadable(path);
  return file;
}

}  // namespace

Upload::Upload(std::span<const Input> inputs) {
  for_each_input(
      inputs, [this](const auto& source, const auto& labels) { add(source, labels); },
      [this](std::span<const InputFile> files, InputOptions labels) {
        for (const InputFile& file : files) {
          labels.key = file.key;
          add(std::filesystem::path{file.path}, labels);
        }
      });
  for (const Piece& piece : pieces_) size_ += piece.size;
}

void Upload::add(const AppLink::Source& source, const InputOptions& labels) {
  const std::size_t head = pieces_.size();
  pieces_.emplace_back();
  if (const auto* text = std::get_if<std::string>(&source)) {
    add_bytes(*text);
  } else if (const auto* view = std::get_if<std::string_view>(&source)) {
    add_bytes(*view);
  } else if (const auto* path = std::get_if<std::filesystem::path>(&source)) {
    add_file(open_input(*path).get(), *path, true);
  } else {
    const int fd = std::get<int>(source);
    add_file(fd, name_of_descriptor(fd), false);
  }

  std::uint64_t size = 0;
  for (const Piece& piece : std::span{pieces_}.subspan(head)) size += piece.size;
  const std::string& bytes =
      kept_.emplace_back(encode_object_head(labels.key, labels.group, labels.event_time, size));
  pieces_[head] = {.size = bytes.size(), .bytes = bytes.data()};
}

void Upload::add_bytes(std::string_view bytes) {
  if (!bytes.empty()) pieces_.push_back({.size = bytes.size(), .bytes = bytes.data()});
}

void Upload::add_file(int fd, const std::string& name, bool is_named) {
  const InputStamp stamp{fd, name};
  // The kernel's own files claim to have one page, or nothing.
  if (const std::uint64_t size = stamp.size(); size > page_size) {
    const auto position = std::min<std::uint64_t>(::lseek(fd, 0, SEEK_CUR), size);
    ::lseek(fd, 0, SEEK_END);
    if (position == size) return;
    pieces_.push_back({.size = size - position,
                       .fd = is_named ? -1 : fd,
                       .offset = position,
                       .name = name,
                       .stamp = stamp});
    return;
  }
  std::array<char, 64 * limits::kib> part;  // NOLINT(*-member-init): `read_some` fills it
  while (const std::size_t size = read_some(fd, part, name)) keep({part.data(), size});
  stamp.check(fd);
}

void Upload::keep(std::string_view bytes) {
  if ((kept_size_ += bytes.size()) <= limits::client_memory) {
    return add_bytes(kept_.emplace_back(bytes));
  }
  const std::uint64_t offset = spool_.size();
  spool_.append(bytes);
  if (pieces_.back().fd != spool_.fd()) {
    pieces_.push_back({.fd = spool_.fd(), .offset = offset, .name = "a temporary file"});
  }
  pieces_.back().size += bytes.size();
}

void Upload::rewind() {
  current_ = 0;
  done_ = 0;
  open_file_ = {};
}

std::size_t Upload::read(std::span<char> into) {
  std::size_t filled = 0;
  while (filled < into.size() && current_ < pieces_.size()) {
    const Piece& piece = pieces_[current_];
    const std::size_t wanted = std::min(into.size() - filled, piece.size - done_);
    const std::size_t size = read_piece(piece, into.subspan(filled, wanted));
    filled += size;
    if ((done_ += size) < piece.size) continue;
    ++current_;
    done_ = 0;
    open_file_ = {};
  }
  return filled;
}

std::size_t Upload::read_piece(const Piece& piece, std::span<char> into) {
  if (piece.bytes != nullptr) {
    std::memcpy(into.data(), piece.bytes + done_, into.size());
    return into.size();
  }
  if (piece.fd < 0 && !open_file_) open_file_ = open_input(piece.name);
  const int fd = piece.fd < 0 ? open_file_.get() : piece.fd;
  const ssize_t size =
      ::pread(fd, into.data(), into.size(), static_cast<off_t>(piece.offset + done_));
  if (size < 0) throw_unreadable(piece.name);
  // Before the last bytes go, so that the server never has a whole body with a blend in it.
  if (piece.stamp && (size == 0 || done_ + size == piece.size)) piece.stamp->check(fd);
  if (size == 0) throw Error{quote(piece.name) + " became shorter while it was being sent"};
  return size;
}

}  // namespace sakia::impl::remote
