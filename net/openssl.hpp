// For sources that call OpenSSL.
#pragma once

#include <openssl/err.h>

#include <memory>
#include <string>
#include <system_error>

namespace sakia::impl {

template <auto free>
struct FreeWith {
  void operator()(auto* object) const { free(object); }
};

template <class T, auto free>
using Owned = std::unique_ptr<T, FreeWith<free>>;

/// The reason for this thread's first error. Forgets them all.
inline std::string take_openssl_error() {
  const unsigned long error = ::ERR_get_error();
  ::ERR_clear_error();
  if (ERR_SYSTEM_ERROR(error)) return std::generic_category().message(ERR_GET_REASON(error));
  const char* reason = ::ERR_reason_error_string(error);
  return reason != nullptr ? reason : "unknown error";
}

/// By default, OpenSSL would ask the terminal.
inline int refuse_passphrase(char*, int, int, void*) { return -1; }

}  // namespace sakia::impl
