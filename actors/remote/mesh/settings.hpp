// The [cluster] table of a server's configuration. docs/cluster.md explains each key.
#pragma once

#include "actors/remote/peers.hpp"
#include "buckets/journal/postgres/settings.hpp"
#include "core/position.hpp"
#include "net/etcd/client.hpp"
#include "net/listener.hpp"
#include "net/peer/security.hpp"
#include "placement/policy.hpp"

#include <optional>
#include <string>

namespace sakia::impl {

struct ClusterSettings {
  std::string name = "sakia";  ///< Sets its data apart in etcd and PostgreSQL.
  std::string node;

  bool is_gateway = true;
  bool is_coordinator = true;
  bool is_worker = true;

  // A port of 0 is any free one.
  Address control{"127.0.0.1", 0};
  Address data{"127.0.0.1", 0};
  Address calls{"127.0.0.1", 0};  ///< Where gateways pass HTTP calls on to a coordinator.
  /// The IP address by which others reach these three. Empty: the one that they listen on.
  std::string advertise;

  std::optional<NodeTlsFiles> tls;
  bool is_insecure = false;  ///< It may listen beyond loopback without `tls`.

  EtcdSettings etcd;
  PostgresSettings postgres;
  /// Where an earlier release has left the cluster's data. Only a migration reads it.
  std::string redis_address;
  Access redis_access;

  Duration forward_after = ClusterOptions{}.forward_after;
  std::uint64_t ride_size = ClusterOptions{}.ride_size;
  std::uint64_t overflow_size = ClusterOptions{}.overflow_size;

  /// Calls of an app in one second at its gateway, from which it follows the app. 0: never.
  std::uint64_t follow_rate = 50;
  /// All shards take an app's calls while those need less executor time than this. 0: never.
  Duration short_call = std::chrono::milliseconds{2};

  TreePosition position;
  // For the apps that it coordinates.
  placement::Policy placement = placement::Policy::local;
  Duration epoch = std::chrono::seconds{32};
};

}  // namespace sakia::impl
