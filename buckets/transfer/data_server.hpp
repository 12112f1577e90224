// The offering side of the data port. buckets/transfer/frames.hpp has the protocol and the limits.
#pragma once

#include "buckets/store/object.hpp"
#include "buckets/transfer/frames.hpp"
#include "net/peer/peer.hpp"
#include "net/peer/security.hpp"

#include <memory>

namespace sakia::impl {

struct DataPortOptions {
  PeerId self;
  PeerSecurity security{};
  Duration patience = data_limits::patience;
};

/// Sends offered bytes from where they lie, on a thread of its own, to any node that passes the
/// handshake. Connections take turns, one read at a time. Thread-safe.
class DataServer {
 public:
  /// Listens. Throws `Error`.
  DataServer(DataPortOptions options, const Address& address);
  ~DataServer();

  /// With the port that it got.
  [[nodiscard]] const Address& address() const;

  /// Offers all of a local block, for as long as others keep it alive. An ID must never name other
  /// bytes later, since peers keep their copies by it.
  void offer(OfferId id, const std::shared_ptr<const Block>& block);
  /// Fetches of it that are under way fail too. A reply that has begun keeps the block until it
  /// is sent, or its peer has been stuck for `patience`.
  void withdraw(OfferId id);

 private:
  class Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace sakia::impl
