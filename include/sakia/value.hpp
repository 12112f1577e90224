// Values travel as msgpack. Give a struct of your own `MSGPACK_DEFINE(field, ...)`.
#pragma once

#include <sakia/error.hpp>

// Without its adaptors for Boost's types, msgpack compiles in half the time. The same switch leaves
// out the one for time points, which follows by itself.
#pragma push_macro("MSGPACK_NO_BOOST")
#undef MSGPACK_NO_BOOST
#define MSGPACK_NO_BOOST
#include <msgpack.hpp>
#pragma pop_macro("MSGPACK_NO_BOOST")
#include <msgpack/adaptor/cpp11/chrono.hpp>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>

namespace sakia::detail {

struct ByteSink {
  std::string bytes;
  void write(const char* data, std::size_t size) { bytes.append(data, size); }
};

/// msgpack writes a whole number as an integer, which would take the sign from -0.0. For this sink
/// it does not.
struct ValueSink : ByteSink {
  bool write_if_negative_zero(double number) {
    if (number != 0 || !std::signbit(number)) return false;
    bytes.append("\xcb\x80").append(sizeof number - 1, '\0');
    return true;
  }
};

using ValuePacker = msgpack::packer<ValueSink>;

}  // namespace sakia::detail

template <>
inline sakia::detail::ValuePacker& sakia::detail::ValuePacker::pack_double(double d) {
  if (!m_stream.write_if_negative_zero(d)) packer<sakia::detail::ByteSink>{m_stream}.pack_double(d);
  return *this;
}

template <>
inline sakia::detail::ValuePacker& sakia::detail::ValuePacker::pack_float(float d) {
  if (!m_stream.write_if_negative_zero(d)) packer<sakia::detail::ByteSink>{m_stream}.pack_float(d);
  return *this;
}

namespace sakia {

/// `value` as msgpack.
template <class T>
std::string encode(const T& value) {
  detail::ValueSink sink;
  msgpack::pack(sink, value);
  return std::move(sink.bytes);
}

namespace detail {

/// Builds a msgpack value that points into its bytes, in no more memory than they can account for.
class ValueReader : public msgpack::v2::detail::create_object_visitor {
 public:
  ValueReader(std::size_t size, msgpack::zone& zone)
      : create_object_visitor{refer, nullptr, {any, any, any, any, any, deepest}}, room_{size} {
    set_zone(zone);
  }

  bool start_array(std::uint32_t size) {
    take(size);
    return create_object_visitor::start_array(size);
  }

  bool start_map(std::uint32_t size) {
    take(2 * std::size_t{size});
    return create_object_visitor::start_map(size);
  }

 private:
  static constexpr std::size_t any = UINT32_MAX;
  static constexpr std::size_t deepest = 1024;

  static bool refer(msgpack::type::object_type /*type*/, std::size_t /*size*/, void* /*user*/) {
    return true;
  }

  /// No element is smaller than a byte.
  void take(std::size_t elements) {
    if (elements > room_) throw msgpack::unpack_error{"it claims more elements than it has bytes"};
    room_ -= elements;
  }

  std::size_t room_;
};

}  // namespace detail

/// The one msgpack value in `bytes`, nested at most 1,024 deep. Views in the result point into
/// `bytes`. Throws `Error` if they hold anything else.
template <class T>
T decode(std::string_view bytes) {
  static_assert(!std::is_same_v<T, msgpack::object>,
                "a msgpack::object would point to freed memory; call msgpack::unpack instead");
  try {
    constexpr std::size_t zone_chunk = 512;
    msgpack::zone zone{zone_chunk};
    detail::ValueReader reader{bytes.size(), zone};
    std::size_t end = 0;
    if (!msgpack::parse(bytes.data(), bytes.size(), end, reader) || end != bytes.size()) {
      throw Error{"not a msgpack value: more bytes follow the first value"};
    }
    return reader.data().template as<T>();
  } catch (const msgpack::unpack_error& error) {
    throw Error{std::string{"not a msgpack value: "} + error.what()};
  } catch (const std::bad_cast&) {
    throw Error{"the msgpack value has another type than the one asked for"};
  }
}

// A trigger saves these with its state.
enum class ObjectId : std::uint64_t;
enum class SourceId : std::uint64_t;

}  // namespace sakia

MSGPACK_ADD_ENUM(sakia::ObjectId)
MSGPACK_ADD_ENUM(sakia::SourceId)
