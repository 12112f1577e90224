// Makes the text of any file that of a clean one.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace sakia::impl {

/// Up to and with the last line end, which is an LF or a CR. 0 if there is none.
std::size_t size_of_whole_lines(std::string_view text);

/// Takes whole lines, and moves those that are not blank to the front, each with one LF. It drops
/// byte-order marks, and the zeros that a truncation leaves if the writer keeps its place. Returns
/// their size. A text that is clean already is only read.
std::size_t clean_lines(std::span<char> lines);

}  // namespace sakia::impl
