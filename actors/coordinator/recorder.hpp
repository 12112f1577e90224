#pragma once

#include "buckets/checkpoint.hpp"

#include <functional>

namespace sakia::impl {

struct CollectionCatalog;

/// A version of an app on a server. Later ones have higher numbers.
struct Deployment {
  AppId app{};
  std::uint64_t number = 0;
  std::string hash{};  ///< In a cluster, other nodes ask for its code by these two.
  /// The app's, if this version has collections. It is the same for all that are loaded together.
  std::shared_ptr<CollectionCatalog> catalog{};
};

/// A server's ear on its node. Calls come on the node's thread, in order, and must neither block
/// nor throw. Each request ends in exactly one of them, unless the node is destroyed first.
class Recorder {
 public:
  /// Requests have ended, with no effect that waits to be stored.
  virtual void on_ended(std::vector<Ended> ended) = 0;

  /// Stores `changes` after all earlier ones, and then calls `stored`, from any thread, while the
  /// node lives. An engine has one such call open at a time. The requests in `ended` must not be
  /// answered before that, and those in `fired` start after it.
  virtual void record(Changes changes, std::function<void()> stored) = 0;

 protected:
  ~Recorder() = default;
};

}  // namespace sakia::impl
