#include "core/file.hpp"

#include <sakia/error.hpp>
#include "core/fd.hpp"
#include "core/ids.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace sakia::impl {
namespace {

/// After a read or write has failed: waits until it is worth repeating, or says that it is not.
bool await_retry(int fd, short event) {
  if (errno != EAGAIN) return errno == EINTR;
  pollfd ready{.fd = fd, .events = event};
  ::poll(&ready, 1, -1);
  return true;
}

}  // namespace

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

std::size_t read_some(int fd, std::span<char> into, std::string_view name) {
  for (;;) {
    if (const ssize_t size = ::read(fd, into.data(), into.size()); size >= 0) return size;
    if (!await_retry(fd, POLLIN)) throw_unreadable(name);
  }
}

std::string name_of_descriptor(int fd) {
  return fd == STDIN_FILENO ? "standard input" : "descriptor " + std::to_string(fd);
}

void throw_unreadable(std::string_view name) {
  const std::string cause = std::generic_category().message(errno);
  throw UsageError{"cannot read " + quote(name) + ": " + cause};
}

void write_all(int fd, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t size = ::write(fd, bytes.data(), bytes.size());
    if (size >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(size));
    } else if (!await_retry(fd, POLLOUT)) {
      throw_errno("cannot write " + std::string{name});
    }
  }
}

}  // namespace sakia::impl
