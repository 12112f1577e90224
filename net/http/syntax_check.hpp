// Checks of a body's syntax as it arrives in pieces, in bounded memory.
//
// They are written by hand, since no library of Debian 12 can do that. simdjson needs the whole
// body. nlohmann and RapidJSON pull their input, so they cannot pause between two pieces. YAJL and
// msgpack-cxx can pause, but hold all of a string, which may be the whole body. Boost.JSON's
// `basic_parser` holds none, but needs Boost 1.75, and Debian 12 builds msgpack-cxx against 1.74.
#pragma once

#include <memory>
#include <string_view>

namespace sakia::impl {

/// Checks that bytes are exactly one value. Its calls throw `UsageError` at the first fault.
class SyntaxCheck {
 public:
  virtual ~SyntaxCheck() = default;

  virtual void feed(std::string_view bytes) = 0;
  virtual void finish() = 0;
};

/// RFC 8259, in UTF-8.
std::unique_ptr<SyntaxCheck> make_json_check();
std::unique_ptr<SyntaxCheck> make_msgpack_check();

}  // namespace sakia::impl
