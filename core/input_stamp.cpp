#include "core/input_stamp.hpp"

#include "core/file.hpp"
#include "core/text.hpp"

#include <unistd.h>

#include <system_error>
#include <tuple>
#include <utility>

namespace sakia::impl {
namespace {

std::filesystem::path path_of_descriptor(int fd) {
  std::error_code unknown;
  return std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(fd), unknown);
}

}  // namespace

InputStamp::InputStamp(int fd, std::string name) : name_{std::move(name)} {
  if (::fstat(fd, &then_) != 0) throw_unreadable(name_);
  if (size() > 0) path_ = path_of_descriptor(fd);
}

bool InputStamp::has_changed(int fd) const {
  struct stat now {};
  if (::fstat(fd, &now) != 0) return true;
  const auto content = [](const struct stat& file) {
    return std::tuple{file.st_dev, file.st_ino, file.st_size, file.st_mtim.tv_sec,
                      file.st_mtim.tv_nsec};
  };
  if (content(now) != content(then_)) return true;
  if (now.st_ctim.tv_sec == then_.st_ctim.tv_sec && now.st_ctim.tv_nsec == then_.st_ctim.tv_nsec) {
    return false;
  }
  // A writer such as `cp -p` may have set the time back, unless something else explains the change.
  const auto entry = [](const struct stat& file) {
    return std::tuple{file.st_nlink, file.st_mode, file.st_uid, file.st_gid};
  };
  return entry(now) == entry(then_) && path_of_descriptor(fd) == path_;
}

void InputStamp::check(int fd) const {
  if (size() > 0 && has_changed(fd)) refuse();
}

void InputStamp::refuse() const {
  throw FileChanged{"the input " + quote(name_) + " changed while it was in use; " +
                    "wait until it is complete, or give a copy or a pipe"};
}

std::string InputStamp::read(int fd, std::uint64_t offset, std::uint64_t size) const {
  std::string bytes(size, '\0');
  for (std::uint64_t done = 0; done < size;) {
    const ssize_t got = ::pread(fd, &bytes[done], size - done, static_cast<off_t>(offset + done));
    if (got < 0) throw_unreadable(name_);
    if (got == 0) refuse();
    done += got;
  }
  check(fd);
  return bytes;
}

}  // namespace sakia::impl
