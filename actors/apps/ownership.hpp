// What the service of a cluster's node asks of the rest of it.
#pragma once

#include <sakia/error.hpp>
#include "buckets/durable_store.hpp"
#include "core/ids.hpp"
#include "core/route_claims.hpp"

#include <memory>
#include <optional>
#include <string>

namespace sakia::impl {

/// The cluster's durable store does not answer. Unlike other errors, it says nothing of an app.
class Outage : public Error {
 public:
  using Error::Error;
};

/// Thread-safe. No call blocks unless it says so, and none calls the service.
class Ownership {
 public:
  /// Empty if the node is a member and stays, or else why not.
  [[nodiscard]] virtual std::string unhealthy_reason() const = 0;
  /// `NodeId{}` is this node. Empty if it is not known.
  [[nodiscard]] virtual std::string name_of(NodeId node) const = 0;
  [[nodiscard]] virtual bool is_deployed(const std::string& app) const = 0;
  [[nodiscard]] virtual std::optional<std::string> app_of(RequestId request) const = 0;
  /// The app's requests have the tag of that.
  [[nodiscard]] virtual std::string salted_name_of(const std::string& app) const = 0;
  /// As `ClaimTable::conflict`, among all the cluster's apps.
  [[nodiscard]] virtual std::string conflict(const std::string& app,
                                             const RouteClaims& claims) const = 0;
  /// Whether the cluster knows that the app has those.
  [[nodiscard]] virtual bool shows(const std::string& app, const RouteClaims& claims) const = 0;
  /// Whether this node has claimed that name, or is the one that would.
  [[nodiscard]] virtual bool would_own(const std::string& app) const = 0;
  /// Empty, or why the app must not run until an operator has acted.
  [[nodiscard]] virtual std::string stop_reason(const std::string& app) const = 0;

  /// Asks for an `OwnedApp` of that name, for its first deploy. Throws `Refused` if there will be
  /// none.
  virtual void want(const std::string& app) = 0;
  /// An app has been deployed or deleted, or a deploy has failed.
  virtual void on_change() = 0;

  /// The store's calls throw `Outage`, or another `Error`.
  virtual std::unique_ptr<DurableStore> open_reader(const std::string& app) = 0;
  /// Fences a follower's writer for good. It blocks, and throws as those do.
  virtual void close_partition(const std::string& app, PartitionId partition) = 0;

 protected:
  ~Ownership() = default;
};

}  // namespace sakia::impl
