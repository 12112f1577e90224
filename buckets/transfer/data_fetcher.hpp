// The fetching side of the data port. buckets/transfer/frames.hpp has the protocol and the limits.
#pragma once

#include "buckets/store/store.hpp"
#include "buckets/transfer/data_server.hpp"
#include "buckets/transfer/fetch.hpp"

#include <functional>
#include <memory>
#include <string>
#include <variant>

namespace sakia::impl {

/// Receives bytes straight into a store, on a thread of its own. It has up to two connections to a
/// node: one for what fits a single read, and one on which larger transfers take turns. It tries
/// nothing twice. Thread-safe.
class DataFetcher {
 public:
  /// Throws `Error`.
  explicit DataFetcher(DataPortOptions options);
  /// Cancels what has not ended.
  ~DataFetcher();

  /// Calls `done` exactly once, on the fetcher's thread, where it must neither block nor throw.
  /// Fetches into one store share a transfer or a living copy that covers their range, even after
  /// the offer is withdrawn. A copy lives while a `Payload` has its block; the fetcher keeps none.
  FetchId fetch(RemoteBytes source, std::shared_ptr<AppStore> into,
                std::function<void(Fetched)> done);
  /// Does nothing if it has ended. A transfer stops, and frees its room, with its last fetch.
  void cancel(FetchId id);

 private:
  class Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace sakia::impl
