// Values travel as msgpack. Give a struct of your own `MSGPACK_DEFINE(field, ...)`.
#pragma once

#include <sakia/error.hpp>

#include <msgpack.hpp>

#include <cstddef>
#include <string>
#include <string_view>

namespace sakia {

/// `value` as msgpack.
template <class T>
std::string encode(const T& value) {
  struct Sink {
    std::string bytes;
    void write(const char* data, std::size_t size) { bytes.append(data, size); }
  } sink;
  msgpack::pack(sink, value);
  return std::move(sink.bytes);
}

/// The one msgpack value in `bytes`. Views in the result point into `bytes`.
/// Throws `Error` if they hold anything else.
template <class T>
T decode(std::string_view bytes) {
  const auto refer = [](msgpack::type::object_type, std::size_t, void*) { return true; };
  // No element is smaller than a byte, so a header that claims more of them is lying.
  const msgpack::unpack_limit limit{bytes.size(), bytes.size()};
  try {
    constexpr std::size_t zone_chunk = 512;
    msgpack::zone zone{zone_chunk};
    std::size_t end = 0;
    const auto value =
        msgpack::unpack(zone, bytes.data(), bytes.size(), end, refer, nullptr, limit);
    if (end != bytes.size()) throw Error{"not a msgpack value: more bytes follow the first value"};
    return value.template as<T>();
  } catch (const msgpack::unpack_error& error) {
    throw Error{std::string{"not a msgpack value: "} + error.what()};
  } catch (const msgpack::type_error&) {
    throw Error{"the msgpack value has another type than the one asked for"};
  }
}

}  // namespace sakia
