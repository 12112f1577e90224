#pragma once

#include "net/http/object_stream.hpp"

#include <map>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Reads a `multipart/*` body (RFC 2046 and 7578) from pieces of any size. Each part is an object,
/// keyed by its file name, or else its name. Its calls throw `UsageError` if the body is malformed,
/// and pass on what the sink throws.
class MultipartParser {
 public:
  /// `content_type` is the header's value, with the boundary. Browsers and curl send no folders, so
  /// with `numbers_files` a file name that comes again gets " (2)", " (3)" and so on.
  MultipartParser(std::string_view content_type, ObjectSink& sink, bool numbers_files = false);

  void feed(std::string_view bytes);
  void finish() const;

 private:
  enum class State { preamble, after_delimiter, head, content, epilogue };

  // These remove what they use from `rest`, and return false if they need more.
  bool step(std::string_view& rest);
  bool read_content(std::string_view& rest);
  bool read_delimiter_end(std::string_view& rest);
  bool read_head(std::string_view& rest);

  std::string unused_key(const std::string& file_name);

  ObjectSink& sink_;
  bool numbers_files_;
  std::map<std::string, std::size_t> file_names_;  ///< How often each has come.
  std::string delimiter_;
  State state_ = State::preamble;
  std::string held_ = "\r\n";  ///< Not used yet. The first delimiter needs no line before it.
  std::size_t scanned_ = 0;    ///< Of a part's head.
};

}  // namespace sakia::impl
