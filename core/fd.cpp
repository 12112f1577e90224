#include "core/fd.hpp"

#include <sakia/error.hpp>

#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace sakia::impl {

Fd::~Fd() {
  if (fd_ >= 0) ::close(fd_);
}

void throw_errno(const std::string& what) {
  throw Error{what + ": " + std::generic_category().message(errno)};
}

Fd checked_fd(long fd, const char* what) {
  if (fd < 0) throw_errno(what);
  return Fd{static_cast<int>(fd)};
}

}  // namespace sakia::impl
