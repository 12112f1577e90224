#include "cli/line_splitter.hpp"

#include <sakia/error.hpp>

namespace sakia::impl {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

}  // namespace

void LineSplitter::add(std::string_view bytes) {
  for (auto end = bytes.find('\n'); end != std::string_view::npos; end = bytes.find('\n')) {
    if (held_.empty()) {
      give(bytes.substr(0, end));
    } else {
      hold(bytes.substr(0, end));
      finish();
    }
    bytes.remove_prefix(end + 1);
  }
  hold(bytes);
}

void LineSplitter::finish() {
  give(held_);
  held_ = std::string{};
}

void LineSplitter::hold(std::string_view part) {
  const std::size_t enough = byte_order_mark.size() + longest_ + sizeof "\r";
  held_ += part.substr(0, enough - held_.size());
}

void LineSplitter::give(std::string_view text) {
  if (++number_ == 1) {
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
      throw UsageError{"the input is UTF-16; convert it first, as with: iconv -f UTF-16 -t UTF-8"};
    }
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  }
  if (text.ends_with('\r')) text.remove_suffix(1);
  if (text.size() > longest_) {
    on_line_({.number = number_, .too_long = true});
  } else if (text.find_first_not_of(" \t\r") != std::string_view::npos) {
    on_line_({.number = number_, .text = text});
  }
}

}  // namespace sakia::impl
