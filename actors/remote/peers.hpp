// What a node needs from the rest of a cluster. All calls, and all their handlers, come on the
// node's thread. None blocks or throws, and no handler is called before its call has returned.
#pragma once

#include "actors/app_handle.hpp"
#include "actors/remote/routing_table.hpp"
#include "buckets/store/object.hpp"
#include "core/ids.hpp"
#include "core/limits.hpp"

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace sakia::impl {

class WriteBacklog;
class DurableStore;
class Placer;
struct PeerMessage;

/// The version of messages.hpp. A node refuses peers that have another.
inline constexpr std::uint16_t cluster_protocol = 5;

struct ClusterOptions {
  NodeId self{};
  bool is_worker = true;  ///< Otherwise it has no executors.
  /// How long an invocation waits for an executor here, before it may go to another node.
  Duration forward_after = std::chrono::milliseconds{1};
  /// Objects of up to this size travel inline in messages.
  std::uint64_t ride_size = 32 * limits::kib;
  /// Of `StoreBudget::overflow`.
  std::uint64_t overflow_size = limits::gib;
  /// Opens a reader of an app's `.persist` objects, on a thread that may block. Throws `Error`.
  std::function<std::unique_ptr<DurableStore>(const std::string& app)> open_store;
  /// For the IDs of an app's requests. Any thread may call it.
  std::function<std::uint64_t(const std::string& app)> new_origin = tagged_origin;

  // For collections. Without the first two, the cluster is flat.
  std::shared_ptr<Placer> placer{};
  std::shared_ptr<WriteBacklog> backlog{};
  std::shared_ptr<RoutingTables> routing_tables = std::make_shared<RoutingTables>();
};

struct ClusterCounts {
  // Now.
  std::uint64_t guest_requests = 0;     ///< That live here for other coordinators.
  std::uint64_t guest_invocations = 0;  ///< That run or wait here for other nodes.
  std::uint64_t kept_objects = 0;       ///< Blocks that other nodes may still ask for.
  std::uint64_t backlog = 0;            ///< Entries of the `WriteBacklog` that are on their way.
  // Since the start.
  std::uint64_t placed_requests = 0;  ///< On other nodes.
  std::uint64_t forwarded_invocations = 0;
  std::uint64_t fetched_bytes = 0;
  std::uint64_t overflowed_bytes = 0;
  std::uint64_t resumptions = 0;  ///< Of engines, after a node or an object was lost.
  std::uint64_t opened_breakers = 0;
};

/// Where bytes can be fetched.
struct ByteSource {
  /// Stands for PostgreSQL, which has what overflowed on `owner`.
  bool has_overflowed = false;
  NodeId owner{};
  OfferId offer{};
};

struct FetchFailure {
  bool is_store_full = false;  ///< Otherwise the bytes are gone, or out of reach.
  std::string text;
};

/// A version of an app, as its coordinator has stored it.
struct CodeName {
  std::string app;
  std::uint64_t deployment = 0;
  std::string hash;
};

/// From `Node::load`, and never installed. The node unloads it, and then lets go of `files`.
struct LoadedCode {
  AppHandle handle;
  std::shared_ptr<void> files;
};

class Peers {
 public:
  /// They arrive in order, unless the session ends first. With no session, they are dropped.
  virtual void send(NodeId to, std::vector<PeerMessage> messages) = 0;
  /// For a message that could not be handled, since later ones may rest on it.
  virtual void end_session(NodeId peer, const std::string& reason) = 0;

  /// Lets any node fetch all of a local block, for as long as that lives. It does not keep it
  /// alive.
  virtual void offer(OfferId id, const std::shared_ptr<const Block>& block) = 0;
  /// Copies `bytes` to PostgreSQL, under this node and that ID. The error is empty once they are
  /// there.
  virtual void overflow(OfferId id, Payload bytes, std::function<void(std::string error)> done) = 0;
  /// Forgets an offer, or erases what has overflowed.
  virtual void withdraw(OfferId id) = 0;
  /// `offset` counts from the start of the offer. It fails soon if the owner has left the cluster.
  /// The payload may be part of a block that has more of that offer.
  virtual void fetch(ByteSource source, std::uint64_t offset, std::uint64_t size,
                     std::shared_ptr<AppStore> into,
                     std::function<void(std::variant<Payload, FetchFailure>)> done) = 0;

  /// Fetches and loads a version, or says why it cannot.
  virtual void load(CodeName name,
                    std::function<void(std::variant<LoadedCode, std::string>)> done) = 0;

 protected:
  ~Peers() = default;
};

/// Hears of sessions with other coordinators and workers. For each node, ups and downs alternate,
/// and messages come only between them. Never called from within a call to `Peers`.
class PeerListener {
 public:
  virtual void on_up(NodeId peer, bool is_worker) = 0;
  virtual void on_message(NodeId peer, PeerMessage message) = 0;
  virtual void on_down(NodeId peer, const std::string& reason) = 0;

 protected:
  ~PeerListener() = default;
};

}  // namespace sakia::impl
