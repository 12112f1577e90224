#pragma once

#include "actors/cluster_scheduling.hpp"
#include "actors/remote/peer_outbox.hpp"
#include "buckets/store/store.hpp"

#include <boost/container/flat_map.hpp>
#include <boost/container/flat_set.hpp>

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>
#include <variant>

namespace sakia::impl {

/// Where the bytes of a version's large objects are, as one node knows it.
///
/// A node that sends a locator makes sure that its bytes can be fetched. A worker **keeps** what it
/// has made or fetched for an owner shard, until that shard sends `Forget` or their session ends.
/// The owner shard notes which workers keep what, and sends `Forget` once it has no object on those
/// bytes.
class ObjectDirectory {
 public:
  using Objects = std::span<const ObjectPtr>;
  using Fetched = std::variant<std::vector<ObjectPtr>, FetchFailure>;
  using BytesByNode = boost::container::flat_map<NodeId, std::uint64_t>;

  ObjectDirectory(PeerOutbox& outbox, AppId app, std::shared_ptr<AppStore> store)
      : outbox_{outbox}, app_{app}, store_{std::move(store)} {}
  ObjectDirectory(const ObjectDirectory&) = delete;
  ~ObjectDirectory();

  std::vector<WireObject> describe(Objects objects);
  /// Their bytes are local if they came inline or a copy is here.
  std::vector<ObjectPtr> resolve(std::vector<WireObject> described);

  /// False if all this version's objects are local.
  [[nodiscard]] bool has_remote_objects() const { return remotes_.use_count() > 1; }
  /// Gives the same objects with local bytes, in a later turn. If it is destroyed first, never.
  void fetch(std::vector<ObjectPtr> objects, std::function<void(Fetched)> done);
  /// Gives the same objects, with those that have overflowed moved to PostgreSQL if it takes them.
  void overflow(std::vector<ObjectPtr> objects, std::function<void(std::vector<ObjectPtr>)> done);
  [[nodiscard]] bool is_overflowing() const { return overflowing_ > 0; }

  // These three pass over objects that `describe` or `resolve` has given no locator.
  void keep(Objects objects, NodeId owner);
  /// Only while the store has room to spare.
  void keep_copies(Objects objects, NodeId owner);
  void note_kept(Objects objects, NodeId worker);
  void forget(std::span<const std::uint64_t> blocks, NodeId owner);
  void on_down(NodeId peer);

  /// How many of their bytes each node has, or had a moment ago.
  [[nodiscard]] BytesByNode whereabouts(Objects objects) const;
  /// Those for which it keeps something.
  [[nodiscard]] boost::container::flat_set<NodeId> owners() const;
  [[nodiscard]] std::size_t kept_count() const { return kept_count_; }

  /// Drops what nothing uses, or with `all`, all that workers keep. Returns what each worker is to
  /// forget.
  std::map<NodeId, message::Forget> sweep(bool all = false);
  /// Objects may have been let go of, so the next sweep comes soon.
  void sweep_soon();
  /// Copies what it needs from a worker that drains, as far as there is room. Returns what
  /// that may forget by now. No invocation of this node may be there.
  message::Forget evacuate(NodeId worker);
  [[nodiscard]] Time next_sweep() const { return next_sweep_; }

 private:
  struct RemoteBlock;
  using BlockPtr = std::shared_ptr<const Block>;

  /// A local block that has a name, or one that has overflowed from here.
  struct Piece {
    std::weak_ptr<const Block> block;
    const Block* address = nullptr;  ///< No other gets it while `block` points to it.
    std::optional<OfferId> offer;
    BlockPtr kept;
    boost::container::flat_set<NodeId> owners;  ///< That it is kept for.
  };
  using Pieces = std::multimap<BlockRange, Piece>;

  /// A block that workers keep for this node.
  struct KeptElsewhere {
    /// With their addresses, as in `Piece`.
    boost::container::flat_map<const Block*, std::weak_ptr<const Block>> uses;
    boost::container::flat_map<NodeId, BlockRange> workers;  ///< With what each got last.
  };

  struct Batch;

  Pieces::iterator add(BlockRange range, const BlockPtr& block);
  /// None if its block has no name.
  [[nodiscard]] std::optional<BlockRange> range_of(const Payload& payload) const;
  [[nodiscard]] std::optional<Payload> local_copy(BlockRange wanted) const;
  /// The payload itself, or a local copy of it.
  [[nodiscard]] Payload nearest(const Payload& payload) const;
  RemoteLocator locator_of(const BlockPtr& block);
  BlockPtr make_remote(const RemoteLocator& locator);
  ObjectPtr with_bytes(const ObjectRef& ref, Payload payload) const;
  void transfer(const Payload& remote, BlockRange range);
  void on_transferred(BlockRange range, std::variant<Payload, FetchFailure> result);
  [[nodiscard]] bool has_room_for(const Payload& copy) const;
  void release(Piece& piece, NodeId owner);
  [[nodiscard]] bool is_used(const Block* address, const std::weak_ptr<const Block>& block) const;
  void plan_sweep();

  /// Wraps a handler so that it does nothing once this is gone, and otherwise activates the
  /// version.
  template <class Handler>
  auto while_alive(Handler handler) {
    return
        [this, life = std::weak_ptr{life_}, handler = std::move(handler)](auto... given) mutable {
          if (life.expired()) return;
          outbox_.active_versions.insert(app_);
          handler(std::move(given)...);
        };
  }

  PeerOutbox& outbox_;
  const AppId app_;
  const std::shared_ptr<AppStore> store_;
  const std::shared_ptr<int> life_ = std::make_shared<int>();
  const std::shared_ptr<int> remotes_ = std::make_shared<int>();  ///< Each remote block shares it.
  Pieces pieces_;
  std::unordered_map<const Block*, Pieces::iterator> by_address_;
  std::unordered_map<std::uint64_t, KeptElsewhere> kept_elsewhere_;  ///< By `BlockRange::block`.
  /// Those under way, with who waits for each, and for which of their objects.
  std::map<BlockRange, std::vector<std::pair<std::shared_ptr<Batch>, std::size_t>>> transfers_;
  std::size_t kept_count_ = 0;
  std::size_t overflowing_ = 0;
  Time next_sweep_ = never;
  Time earliest_sweep_;
  Duration backoff_{};
};

}  // namespace sakia::impl
