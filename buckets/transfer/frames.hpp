// The data port's protocol. After the greetings (net/peer/peer.hpp), the fetching node sends
// reads, and the offering node answers each, in order:
//   read:   offer: 8 | offset: 8 | size: 4
//   reply:  status: 4 | size: 4 | checksum: 8 | bytes
// A reply has all the bytes of its read, or none. Its checksum is XXH3 of the bytes, seeded with
// the read and the status, so it also shows a damaged read, and bytes in the wrong place. Nothing
// is sent that was not asked for, so the fetching node alone sets the pace, and cancels by not
// asking.
#pragma once

#include <sakia/time.hpp>
#include "core/ids.hpp"
#include "core/limits.hpp"

#include <cstdint>
#include <string>
#include <string_view>

namespace sakia::impl {

inline constexpr std::uint16_t data_port_version = 1;

namespace data_limits {

inline constexpr std::uint64_t read_size = 256 * limits::kib;
/// Asked for and not yet received, on one connection. A read counts for `least_read_cost` at least.
inline constexpr std::uint64_t in_flight = 4 * limits::mib;
inline constexpr std::uint64_t least_read_cost = 4 * limits::kib;
/// That one node serves. Further ones wait in the kernel.
inline constexpr std::size_t connections = 4096;
/// How long a peer may make no progress in a handshake or a transfer, by default.
inline constexpr Duration patience = std::chrono::seconds{3};
/// The fetching node closes a connection that was unused for so long; the other, after twice that.
inline constexpr Duration idle_time = std::chrono::minutes{1};

}  // namespace data_limits

struct ReadFrame {
  static constexpr std::size_t encoded_size = 20;

  OfferId offer{};
  std::uint64_t offset = 0;
  std::uint32_t size = 0;

  friend bool operator==(const ReadFrame&, const ReadFrame&) = default;
};

enum class ReplyStatus : std::uint32_t { bytes, gone, out_of_range };

struct ReplyHeader {
  static constexpr std::size_t encoded_size = 16;

  ReplyStatus status{};
  std::uint32_t size = 0;
  std::uint64_t checksum = 0;

  friend bool operator==(const ReplyHeader&, const ReplyHeader&) = default;
};

std::string encode(const ReadFrame& read);
std::string encode(const ReplyHeader& reply);

/// Both take exactly one frame, and throw `Error` if it cannot be right.
ReadFrame parse_read(std::string_view bytes);
ReplyHeader parse_reply(std::string_view bytes, const ReadFrame& read);

/// The header that goes with those bytes.
ReplyHeader reply_to(const ReadFrame& read, ReplyStatus status, std::string_view bytes);

}  // namespace sakia::impl
