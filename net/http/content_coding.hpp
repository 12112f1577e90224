// Bodies that are compressed as a Content-Encoding says. No clock, thread or socket.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// The codings that a Content-Encoding lists, in the order of their use, without `identity`.
std::vector<std::string_view> content_codings(std::string_view field);

/// Undoes gzip, deflate, br and zstd. Throws `Error` for another coding, for bytes that are damaged
/// or cut short, and once the result or a step towards it passes `most` bytes.
std::string decode_content(std::string body, std::string_view field, std::uint64_t most);

/// How much of a body `may_be_encoded` needs.
inline constexpr std::size_t coding_sample_size = 4096;

/// False if a body that begins with `sample` is surely not in the last coding that `field` lists.
bool may_be_encoded(std::string_view sample, std::string_view field);

}  // namespace sakia::impl
