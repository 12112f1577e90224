// How a job's inputs become chunks, each of which is the work of one map invocation.
#pragma once

#include <sakia/abi.h>
#include <sakia/detail/runs.hpp>
#include <sakia/error.hpp>
#include <sakia/object.hpp>

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace sakia::detail::mapreduce {

/// What a chunk holds, as one letter or none.
struct ChunkKind {
  bool is_right = false;   ///< Of the right side of a join.
  bool is_packed = false;  ///< Many small inputs, as pairs of fields: the key and the bytes.

  [[nodiscard]] std::string_view letter() const {
    if (is_right) return is_packed ? "R" : "r";
    return is_packed ? "L" : "";
  }
  static ChunkKind of(char letter) {
    return {letter == 'r' || letter == 'R', letter == 'L' || letter == 'R'};
  }
};

/// What `split` tells `map`, as a chunk's group.
struct ChunkLabel {
  std::size_t number = 0;
  ChunkKind kind{};
  std::size_t partitions = 0;
  std::string split{};  ///< The ID of that invocation.

  [[nodiscard]] std::string text() const {
    return std::to_string(number).append(kind.letter()) + "/" + std::to_string(partitions) + "/" +
           split;
  }

  static ChunkLabel of(const Object& chunk) {
    const std::string label{chunk.group()};
    const std::size_t slash = label.find('/');
    if (slash == std::string::npos || slash == 0) {
      throw Fatal{"its input is not from the job's split function"};
    }
    return {std::stoull(label), ChunkKind::of(label[slash - 1]),
            std::stoull(label.substr(slash + 1)), label.substr(label.find('/', slash + 1) + 1)};
  }
};

inline std::size_t total_size(std::span<const Object> objects) {
  std::size_t total = 0;
  for (const Object& object : objects) total += object.size();
  return total;
}

/// How many of the first inputs go into one chunk, in a job of `all` inputs. Below 2, none is
/// packed.
inline std::size_t count_to_pack(std::span<const Object> inputs, std::size_t all,
                                 std::size_t chunk_size) {
  // Copying a larger input would cost more than an invocation of its own.
  constexpr std::size_t largest_packed = std::size_t{256} << 10;
  // A few small inputs may each be much work, so they still run side by side.
  constexpr std::size_t fewest_chunks = 16;
  const std::size_t most = std::min(inputs.size(), all / fewest_chunks);
  std::size_t count = 0;
  for (std::size_t size = 0; count < most; ++count) {
    size += inputs[count].size();
    if (inputs[count].size() > largest_packed || size > chunk_size) break;
  }
  return count;
}

/// Calls `send(bytes, key, is_packed)` for each chunk, in the order of the inputs. `cut(input,
/// start, at)` gives the end, at or after `at`, of the chunk that begins at `start`.
template <class Cut, class Send>
void make_chunks(std::span<const Object> inputs, std::size_t chunk_size, Cut cut, Send send) {
  std::string packed;
  for (std::span<const Object> rest = inputs; !rest.empty();) {
    if (const std::size_t count = count_to_pack(rest, inputs.size(), chunk_size); count > 1) {
      packed.clear();
      for (const Object& input : rest.first(count)) {
        if (input.size() == 0) continue;
        append_field(packed, input.key());
        append_field(packed, input.text());
      }
      if (!packed.empty()) send(packed, std::string_view{}, true);
      rest = rest.subspan(count);
      continue;
    }
    const Object& input = rest.front();
    for (std::size_t start = 0; start < input.size();) {
      const std::size_t end = input.size() - start <= chunk_size
                                  ? input.size()
                                  : cut(input.text(), start, start + chunk_size);
      send(input.slice(start, end - start), input.key(), false);
      start = end;
    }
    rest = rest.subspan(1);
  }
}

/// The first place at or after `at` that is between two pairs of fields. `start` is such a place.
inline std::size_t after_pair(std::string_view pairs, std::size_t start, std::size_t at) {
  std::string_view rest = pairs.substr(start);
  while (pairs.size() - rest.size() < at) {
    take_field(rest);
    take_field(rest);
  }
  return pairs.size() - rest.size();
}

/// Calls `take(object)` for each input, or part of one, in a chunk.
template <class Take>
void for_each_part(const Object& chunk, ChunkKind kind, Take take) {
  if (!kind.is_packed) return take(chunk);
  for (std::string_view rest = chunk.text(); !rest.empty();) {
    const std::string_view key = take_field(rest);
    const std::string_view bytes = take_field(rest);
    take(Object{{to_abi(key), to_abi(""), to_abi(bytes), SAKIA_NO_EVENT_TIME, 0}});
  }
}

}  // namespace sakia::detail::mapreduce
