#include "core/file.hpp"

#include "core/fd.hpp"
#include "core/ids.hpp"
#include "core/limits.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace sakia::impl {

std::string read_file(const std::filesystem::path& path) {
  const std::string failure = "cannot read " + path.string();
  const Fd file = checked_fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC), failure.c_str());
  std::string bytes;
  std::array<char, 32 * limits::kib> part;  // NOLINT(*-member-init): `read` fills it
  while (const ssize_t size = ::read(file.get(), part.data(), part.size())) {
    if (size < 0 && errno != EINTR) throw_errno(failure);
    if (size > 0) bytes.append(part.data(), static_cast<std::size_t>(size));
  }
  return bytes;
}

void replace_file(const std::filesystem::path& path, std::string_view bytes) {
  const std::string failure = "cannot write " + path.string();
  const std::string draft = path.string() + ".draft-" + std::to_string(random_origin());
  const Fd file = checked_fd(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666),
                             failure.c_str());
  try {
    write_all(file.get(), bytes, path.native());
    if (::rename(draft.c_str(), path.c_str()) != 0) throw_errno(failure);
  } catch (...) {
    ::unlink(draft.c_str());
    throw;
  }
}

void write_all(int fd, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t size = ::write(fd, bytes.data(), bytes.size());
    if (size >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(size));
    } else if (errno == EAGAIN) {
      pollfd writable{.fd = fd, .events = POLLOUT};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      throw_errno("cannot write " + std::string{name});
    }
  }
}

}  // namespace sakia::impl
