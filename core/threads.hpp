// Starting threads and processes where the system limits their number.
#pragma once

#include <cerrno>
#include <cstddef>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

namespace sakia::impl {

/// Throws `Error` with "cannot start `what`", the cause, and for a limit how to raise it.
[[noreturn]] void throw_start_failure(const std::string& what, int error = errno);

/// Throws `Error` if it cannot.
template <class Body>
std::thread start_thread(Body body) {
  try {
    return std::thread{std::move(body)};
  } catch (const std::system_error& error) {
    throw_start_failure("a thread", error.code().value());
  }
}

/// Throws `Error` unless so many more threads can run at once. Call it before code that aborts or
/// hangs if one of its threads does not start.
void require_room_for_threads(std::size_t count);

}  // namespace sakia::impl
