// Text from a file as people save it: compressed, in an archive, or in UTF-16 or UTF-32 with a
// byte-order mark. Line ends stay as they are, and so do 8-bit encodings other than UTF-8.
#pragma once

#include <sakia/error.hpp>
#include "core/decompress.hpp"

#include <optional>
#include <string>
#include <string_view>

namespace sakia::impl {

/// The file is sound, but what it holds is not text.
struct NotText : UsageError {
  using UsageError::UsageError;
};

class TextSink {
 public:
  virtual ~TextSink() = default;

  /// A text starts. `path` is its place in an archive, or empty.
  virtual void begin(const std::string& path) = 0;
  /// Its next bytes, with no byte-order mark. They are valid during the call.
  virtual void add(std::string_view text) = 0;
};

/// Whether a file that starts so is packed, or in UTF-16 or UTF-32.
bool needs_decoding(std::string_view head);

/// What `decode_text` would give for a whole file that is plain text, which is a part of it. None
/// for any other file.
std::optional<std::string_view> plain_text_of(std::string_view file);

/// Gives `sink` each text in `file`, as soon as its bytes come. If the file needs no decoding, the
/// sink gets views of the very bytes. Throws `UsageError` or `NotText`, which call it `name`.
void decode_text(ByteStream file, const std::string& name, TextSink& sink);

/// The same for what can be read from a descriptor, to its end.
void decode_text(int fd, const std::string& name, TextSink& sink);

}  // namespace sakia::impl
