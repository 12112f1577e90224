// What is asked of the data port, and what comes of it.
#pragma once

#include "buckets/store/object.hpp"
#include "net/peer/peer.hpp"

#include <cstdint>
#include <string>
#include <variant>

namespace sakia::impl {

/// A range of an offer.
struct RemoteBytes {
  Peer node;  ///< With its data port.
  OfferId offer{};
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

struct FetchError {
  enum class Kind {
    gone,          ///< It is not on offer, or the node has restarted.
    out_of_range,  ///< The offer is shorter.
    store_full,
    damaged,      ///< On its way. Fetching it again may work.
    unreachable,  ///< No connection, a refused handshake, or no progress for `patience`.
    cancelled,
  };

  Kind kind;
  std::string reason;  ///< In which "it" is the node.
};

using Fetched = std::variant<Payload, FetchError>;

enum class FetchId : std::uint64_t {};

}  // namespace sakia::impl
