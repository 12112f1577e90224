#include "net/http/multipart.hpp"

#include "core/text.hpp"
#include "core/units.hpp"
#include "net/http/http_message.hpp"

#include <algorithm>
#include <cstring>

namespace sakia::impl {
namespace {

constexpr std::size_t boundary_size = 200;  ///< The RFC allows 70.
constexpr std::size_t padding_size = 200;
constexpr std::size_t head_size = 2 * limits::key_size;
constexpr auto npos = std::string_view::npos;

[[noreturn]] void refuse(const std::string& fault) {
  throw UsageError{"the multipart body is malformed: " + fault};
}

/// Empty if the part is no file.
std::string file_name_in(std::string_view disposition) {
  if (const auto encoded = field_parameter(disposition, "filename*")) {
    return percent_decoded(encoded->substr(encoded->rfind('\'') + 1));  // After UTF-8''.
  }
  return field_parameter(disposition, "filename").value_or("");
}

struct PartHead {
  std::string name;
  std::string file_name;
};

/// Each of `lines` starts with CRLF.
PartHead parse_head(std::string_view lines) {
  PartHead head;
  while (!lines.empty()) {
    std::size_t end = lines.find("\r\n", 2);
    while (end != npos && (lines[end + 2] == ' ' || lines[end + 2] == '\t')) {
      end = lines.find("\r\n", end + 2);
    }
    std::string line{lines.substr(0, end)};
    lines.remove_prefix(line.size());
    std::erase_if(line, [](char c) { return c == '\r' || c == '\n'; });

    const std::size_t colon = line.find(':');
    if (colon == npos)
      refuse(quote(line) + " is no header; an empty line must end a part's headers");
    const std::string_view name = std::string_view{line}.substr(0, colon);
    const std::string_view value = trimmed(std::string_view{line}.substr(colon + 1));
    const auto is_value = [value](const char* text) { return equal_ignoring_case(value, text); };
    if (equal_ignoring_case(name, "Content-Disposition")) {
      head.file_name = file_name_in(value);
      if (head.file_name.empty()) head.name = field_parameter(value, "name").value_or("");
    }
    if (equal_ignoring_case(name, "Content-Transfer-Encoding") && !is_value("binary") &&
        !is_value("8bit") && !is_value("7bit")) {
      refuse("a part is encoded as " + quote(value) + "; send its bytes as they are");
    }
  }
  return head;
}

}  // namespace

MultipartParser::MultipartParser(std::string_view content_type, ObjectSink& sink,
                                 bool numbers_files)
    : sink_{sink}, numbers_files_{numbers_files} {
  const std::string boundary = field_parameter(content_type, "boundary").value_or("");
  if (boundary.empty() || boundary.size() > boundary_size) {
    refuse("Content-Type needs a boundary of 1 to " + std::to_string(boundary_size) + " bytes");
  }
  delimiter_ = "\r\n--" + boundary;
}

void MultipartParser::feed(std::string_view bytes) {
  const bool was_holding = !held_.empty();
  std::string_view rest = was_holding ? held_.append(bytes) : bytes;
  while (step(rest)) {
  }
  if (was_holding) {
    held_.erase(0, held_.size() - rest.size());
  } else {
    held_ = rest;
  }
}

void MultipartParser::finish() const {
  if (state_ == State::epilogue) return;
  refuse("it lacks its last line, " + quote(delimiter_.substr(2) + "--") + " after CRLF");
}

bool MultipartParser::step(std::string_view& rest) {
  if (state_ == State::epilogue) rest = {};
  if (rest.empty()) return false;
  if (state_ == State::after_delimiter) return read_delimiter_end(rest);
  return state_ == State::head ? read_head(rest) : read_content(rest);
}

bool MultipartParser::read_content(std::string_view& rest) {
  const auto* found = static_cast<const char*>(
      ::memmem(rest.data(), rest.size(), delimiter_.data(), delimiter_.size()));
  std::size_t size = 0;
  if (found != nullptr) {
    size = found - rest.data();
  } else {
    // The end may be the start of a delimiter.
    size = rest.size() - std::min(rest.size(), delimiter_.size() - 1);
    while (!delimiter_.starts_with(rest.substr(size))) ++size;
  }
  if (state_ == State::content && size > 0) sink_.append(rest.substr(0, size));
  rest.remove_prefix(size);
  if (found == nullptr) return false;
  rest.remove_prefix(delimiter_.size());
  if (state_ == State::content) sink_.end_object();
  state_ = State::after_delimiter;
  return true;
}

bool MultipartParser::read_delimiter_end(std::string_view& rest) {
  if (rest.starts_with("--")) {
    state_ = State::epilogue;
    return true;
  }
  const std::size_t padding = std::min(rest.find_first_not_of(" \t"), rest.size());
  const std::string_view end = rest.substr(padding, 2);
  if (padding > padding_size || (end.size() == 2 && end != "\r\n")) {
    refuse("a line starts with the boundary, but does not end after it in CRLF");
  }
  if (end.size() < 2) return false;
  rest.remove_prefix(padding);
  state_ = State::head;
  scanned_ = 0;
  return true;
}

std::string MultipartParser::unused_key(const std::string& file_name) {
  if (!numbers_files_) return file_name;
  std::size_t& count = file_names_[file_name];
  if (++count == 1) return file_name;
  for (;; ++count) {
    std::string key = file_name + " (" + std::to_string(count) + ")";
    if (file_names_.emplace(key, 1).second) return key;
  }
}

bool MultipartParser::read_head(std::string_view& rest) {
  constexpr std::string_view end_mark = "\r\n\r\n";
  const std::size_t size = rest.find(end_mark, scanned_);
  scanned_ = rest.size() - std::min(rest.size(), end_mark.size() - 1);
  if (std::min(size, scanned_) > head_size) {
    refuse("a part's headers are larger than the limit of " + format_size(head_size));
  }
  if (size == npos) return false;
  const PartHead head = parse_head(rest.substr(0, size));
  sink_.begin_object({head.file_name.empty() ? head.name : unused_key(head.file_name)});
  rest.remove_prefix(size + end_mark.size());
  state_ = State::content;
  return true;
}

}  // namespace sakia::impl
