// Who a node is, and how it says so. On both ports, after TLS, each side first sends a greeting:
//   "sakia" | port: 1 | version: 2 | incarnation: 8 | size of the name: 1 | name
// The first eight bytes keep their meaning in every version. All numbers are little-endian.
#pragma once

#include <sakia/error.hpp>
#include "net/listener.hpp"

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sakia::impl {

/// One run of a node.
struct PeerId {
  std::string name;
  std::uint64_t incarnation = 0;  ///< Differs each time that the node starts.

  friend auto operator<=>(const PeerId&, const PeerId&) = default;
};

struct Peer {
  PeerId id;
  Address address;  ///< Of one of its ports, in numbers, since looking up a name blocks.
};

/// Such as `node "a" at 10.0.0.1:7255`.
std::string describe(const Peer& peer);

inline constexpr std::size_t longest_node_name = 63;

/// A name has letters, digits, `-`, `_` and `.`, and starts with a letter or a digit. Throws
/// `UsageError`.
void check_node_name(std::string_view name);

/// A handshake has failed on a setting or a version, so it will until someone changes that.
class PeerMismatch : public Error {
 public:
  using Error::Error;
};

enum class PortKind : char { control = 'c', data = 'd' };

struct Greeting {
  PortKind port;
  std::uint16_t version;
  PeerId id;
};

std::string encode(const Greeting& greeting);

/// How many more bytes the greeting that starts with `bytes` has at least; 0 once it is whole.
/// Throws `PeerMismatch` as soon as it cannot be one for the port and version of `own`.
std::size_t missing_of_greeting(std::string_view bytes, const Greeting& own);

/// Only for a whole greeting. Throws `Error` if the name is not valid.
PeerId greeter_of(std::string_view bytes);

template <class Number>
void append_number(std::string& out, Number number) {
  for (std::size_t i = 0; i < sizeof number; ++i) out += static_cast<char>(number >> (8 * i));
}

template <class Number>
Number number_at(std::string_view bytes, std::size_t offset) {
  std::uint64_t number = 0;
  for (std::size_t i = 0; i < sizeof(Number); ++i) {
    number |= std::uint64_t{static_cast<unsigned char>(bytes.at(offset + i))} << (8 * i);
  }
  return static_cast<Number>(number);
}

}  // namespace sakia::impl
