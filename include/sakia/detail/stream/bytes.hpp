// Numbers and texts in the objects of a pipeline. Not part of the API.
//
// These bytes and hashes are stored, and are the same on every machine.
#pragma once

#include <sakia/detail/key_head.hpp>
#include <sakia/error.hpp>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace sakia::detail::stream {

// A number's first byte is the number itself if that is small, or else tells its sign and how many
// bytes follow. The bytes of numbers sort as the numbers do.
inline constexpr unsigned byte_of_zero = 8;
inline constexpr unsigned small_numbers = 240;

inline void put_low_bytes(std::string& out, unsigned first, std::uint64_t bits, unsigned count) {
  std::array<char, 1 + sizeof bits> bytes{static_cast<char>(first)};
  const std::uint64_t high = htobe64(bits << (64 - 8 * count));
  std::memcpy(&bytes[1], &high, sizeof high);
  out.append(bytes.data(), 1 + count);
}

inline unsigned bytes_in(std::uint64_t bits) { return 8 - std::countl_zero(bits | 1) / 8; }

inline void put_unsigned(std::string& out, std::uint64_t number) {
  if (number < small_numbers) return out.push_back(static_cast<char>(byte_of_zero + number));
  const unsigned count = bytes_in(number);
  put_low_bytes(out, byte_of_zero + small_numbers - 1 + count, number, count);
}

inline void put_signed(std::string& out, std::int64_t number) {
  const auto bits = static_cast<std::uint64_t>(number);
  if (number >= 0) return put_unsigned(out, bits);
  put_low_bytes(out, byte_of_zero - bytes_in(~bits), bits, bytes_in(~bits));
}

inline void put_text(std::string& out, std::string_view text) {
  put_unsigned(out, text.size());
  out += text;
}

// Each of these removes what it reads from the start of `in`.

[[noreturn]] inline void refuse_short_object() { throw Fatal{"a pipeline's object is cut short"}; }

inline std::string_view take_bytes(std::string_view& in, std::size_t count) {
  if (count > in.size()) refuse_short_object();
  const std::string_view bytes{in.data(), count};
  in.remove_prefix(count);
  return bytes;
}

/// A negative number comes in two's complement.
inline std::uint64_t take_number(std::string_view& in) {
  const unsigned first = static_cast<unsigned char>(take_bytes(in, 1)[0]);
  if (first - byte_of_zero < small_numbers) return first - byte_of_zero;
  const bool is_negative = first < byte_of_zero;
  const unsigned count =
      is_negative ? byte_of_zero - first : first - (byte_of_zero + small_numbers - 1);
  // One read, whatever the count, which is hard to predict.
  const std::uint64_t high = head_of(in);
  take_bytes(in, count);
  const unsigned unused = 64 - 8 * count;
  return is_negative ? ~(~high >> unused) : high >> unused;
}

inline std::int64_t take_signed(std::string_view& in) {
  return static_cast<std::int64_t>(take_number(in));
}

inline std::string_view take_text(std::string_view& in) { return take_bytes(in, take_number(in)); }

inline std::uint64_t mix(std::uint64_t bits) {
  constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 32) * odd;
  return (bits ^ bits >> 32) * odd;
}

inline std::uint32_t hash_of(std::string_view bytes) {
  std::uint64_t hash = bytes.size();
  for (; bytes.size() > head_size; bytes.remove_prefix(head_size))
    hash = mix(hash ^ head_of(bytes));
  return static_cast<std::uint32_t>(mix(hash ^ head_of(bytes)) >> 32);
}

}  // namespace sakia::detail::stream
