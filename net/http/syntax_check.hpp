// Checks of a body as it streams by. A library's parser would hold all of a long string, and could
// not be stopped between two pieces.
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
