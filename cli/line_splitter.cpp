#include "cli/line_splitter.hpp"

#include <sakia/lines.hpp>

#include <utility>

namespace sakia::impl {

void LineSplitter::begin(const std::string& /*path*/) {
  finish();
  follows_cr_ = false;
}

void LineSplitter::add(std::string_view bytes) {
  if (bytes.empty()) return;
  if (std::exchange(follows_cr_, bytes.ends_with('\r')) && bytes.starts_with('\n')) {
    bytes.remove_prefix(1);
  }
  for (LineReader lines{bytes}; const auto line = lines.next();) {
    if (line->data() + line->size() == bytes.data() + bytes.size()) return hold(*line);
    if (held_.empty()) {
      give(*line);
    } else {
      hold(*line);
      finish();
    }
  }
}

void LineSplitter::finish() {
  if (!held_.empty()) give(held_);
  held_ = std::string{};
}

void LineSplitter::hold(std::string_view part) {
  held_ += part.substr(0, longest_ + 1 - held_.size());
}

void LineSplitter::give(std::string_view text) {
  ++number_;
  if (text.size() > longest_) {
    on_line_({.number = number_, .too_long = true});
  } else if (text.find_first_not_of(" \t") != std::string_view::npos) {
    on_line_({.number = number_, .text = text});
  }
}

}  // namespace sakia::impl
