#pragma once

#include <sakia/abi.h>
#include <sakia/error.hpp>
#include <sakia/time.hpp>
#include <sakia/value.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace sakia {

namespace detail {
inline std::string_view from_abi(sakia_bytes bytes) { return {bytes.data, bytes.size}; }
inline sakia_bytes to_abi(std::string_view text) { return {text.data(), text.size()}; }
}  // namespace detail

/// A read-only view of an object. In a function it is valid until the function returns.
class Object {
 public:
  Object() = default;
  explicit Object(const sakia_object& raw) : raw_{raw} {}

  [[nodiscard]] std::string_view key() const { return detail::from_abi(raw_.key); }
  [[nodiscard]] std::string_view group() const { return detail::from_abi(raw_.group); }
  [[nodiscard]] std::string_view text() const { return detail::from_abi(raw_.bytes); }
  [[nodiscard]] std::span<const std::byte> bytes() const {
    return std::as_bytes(std::span{raw_.bytes.data, raw_.bytes.size});
  }
  [[nodiscard]] std::size_t size() const { return raw_.bytes.size; }

  [[nodiscard]] std::optional<Time> event_time() const {
    if (raw_.event_time == SAKIA_NO_EVENT_TIME) return std::nullopt;
    return Time{Duration{raw_.event_time}};
  }

  /// Decodes the bytes as msgpack.
  template <class T>
  [[nodiscard]] T as() const {
    return decode<T>(text());
  }

  /// Part of the same bytes, with no copy. Throws `Fatal` if it reaches past their end.
  [[nodiscard]] Object slice(std::size_t offset, std::size_t size) const {
    if (offset > this->size() || size > this->size() - offset) {
      throw Fatal{"slice(" + std::to_string(offset) + ", " + std::to_string(size) +
                  ") reaches past the end of an object of " + std::to_string(this->size()) +
                  " bytes"};
    }
    Object part = *this;
    part.raw_.bytes = {raw_.bytes.data + offset, size};
    return part;
  }

 private:
  friend class Context;

  sakia_object raw_{{}, {}, {}, SAKIA_NO_EVENT_TIME, 0};
};

/// A key that sorts by number: 20 decimal digits.
inline std::string ordinal(std::uint64_t n) {
  constexpr std::size_t width = 20;
  const std::string digits = std::to_string(n);
  return std::string(width - digits.size(), '0') + digits;
}

}  // namespace sakia
