#pragma once

#include <string>
#include <utility>

namespace sakia::impl {

/// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_{fd} {}
  Fd(Fd&& other) noexcept : fd_{std::exchange(other.fd_, -1)} {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

/// Throws `Error` with "`what`: " and the text of `errno`.
[[noreturn]] void throw_errno(const std::string& what);

/// Owns the result of a call that opens a descriptor, or throws as `throw_errno`.
Fd checked_fd(long fd, const char* what);

}  // namespace sakia::impl
