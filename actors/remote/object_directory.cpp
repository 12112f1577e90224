#include "actors/remote/object_directory.hpp"

#include "core/log.hpp"

#include <algorithm>
#include <set>

namespace sakia::impl {
namespace {

/// Past this, the further objects of a message are fetched, however small.
constexpr std::uint64_t inline_per_message = 512 * limits::kib;
/// The pause after a sweep is the first, plus the second for each block that it has looked at.
constexpr Duration sweep_pause = std::chrono::milliseconds{5};
constexpr Duration sweep_pause_per_block = std::chrono::microseconds{5};
/// While nothing happens, the pause grows by up to this.
constexpr Duration longest_backoff = std::chrono::seconds{1};

bool is_remote(const Payload& payload) { return payload.block() && payload.block()->is_remote(); }

bool covers(BlockRange outer, BlockRange inner) {
  return outer.block == inner.block && outer.offset <= inner.offset &&
         inner.offset + inner.size <= outer.offset + outer.size;
}

/// Where a payload starts in its block.
std::uint64_t start_of(const Payload& payload) {
  return payload.offset() - payload.block()->extent().offset;
}

}  // namespace

struct ObjectDirectory::RemoteBlock : Block {
  RemoteBlock(const RemoteLocator& from, std::shared_ptr<int> count)
      : Block{Extent{0, from.range.size}}, locator{from}, count{std::move(count)} {}

  static const RemoteBlock& of(const BlockPtr& block) {
    return static_cast<const RemoteBlock&>(*block);
  }

  RemoteLocator locator;
  std::shared_ptr<int> count;
  /// Of its parts, so that each is fetched once, and is there for those that it is offered to.
  mutable std::set<BlockPtr> copies;
};

/// One call of `fetch` or `overflow`.
struct ObjectDirectory::Batch {
  std::vector<ObjectPtr> objects;
  std::function<void(Fetched)> done;  ///< Empty once it has failed.
  std::size_t missing = 0;
};

ObjectDirectory::~ObjectDirectory() {
  for (const auto& [range, piece] : pieces_) {
    if (piece.offer && outbox_.peers != nullptr) outbox_.peers->withdraw(*piece.offer);
  }
}

ObjectDirectory::Pieces::iterator ObjectDirectory::add(BlockRange range, const BlockPtr& block) {
  plan_sweep();
  return by_address_[block.get()] = pieces_.emplace(range, Piece{block, block.get()});
}

std::optional<BlockRange> ObjectDirectory::range_of(const Payload& payload) const {
  BlockRange whole;
  if (is_remote(payload)) {
    whole = RemoteBlock::of(payload.block()).locator.range;
  } else if (const auto found = by_address_.find(payload.block().get());
             found != by_address_.end()) {
    whole = found->second->first;
  } else {
    return std::nullopt;
  }
  return BlockRange{whole.block, whole.offset + start_of(payload), payload.size()};
}

std::optional<Payload> ObjectDirectory::local_copy(BlockRange wanted) const {
  // The copies of a block are mostly the whole of it, or parts that do not overlap.
  for (const std::uint64_t from : {wanted.offset, std::uint64_t{0}}) {
    auto piece = pieces_.upper_bound({wanted.block, from, UINT64_MAX});
    while (piece != pieces_.begin() && covers((--piece)->first, wanted)) {
      BlockPtr block = piece->second.block.lock();
      if (!block || block->is_remote()) continue;
      const std::uint64_t offset = block->extent().offset + wanted.offset - piece->first.offset;
      return Payload{std::move(block), offset, wanted.size};
    }
  }
  return std::nullopt;
}

Payload ObjectDirectory::nearest(const Payload& payload) const {
  if (!is_remote(payload)) return payload;
  return local_copy(*range_of(payload)).value_or(payload);
}

RemoteLocator ObjectDirectory::locator_of(const BlockPtr& block) {
  if (block->is_remote()) return RemoteBlock::of(block).locator;
  const auto known = by_address_.find(block.get());
  auto& [range, piece] =
      *(known != by_address_.end() ? known->second
                                   : add({outbox_.draw(), 0, block->extent().size}, block));
  if (!piece.offer) outbox_.peers->offer(piece.offer.emplace(OfferId{outbox_.draw()}), block);
  return {range, {false, outbox_.options.cluster.self, *piece.offer}};
}

std::vector<WireObject> ObjectDirectory::describe(Objects objects) {
  std::vector<WireObject> described;
  described.reserve(objects.size());
  std::uint64_t inline_bytes = 0;
  for (const ObjectPtr& object : objects) {
    WireObject& wire = described.emplace_back(WireObject{object->ref()});
    const Payload payload = nearest(object->payload());
    const std::uint64_t size = payload.size();
    const bool fits =
        size <= outbox_.options.cluster.ride_size && inline_bytes < inline_per_message;
    if (!payload.block() || (!is_remote(payload) && (fits || size <= inline_size))) {
      wire.bytes = payload.bytes();
      inline_bytes += size;
    } else {
      wire.locator = locator_of(payload.block());
      wire.offset = start_of(payload);
      if (is_remote(object->payload()) && !is_remote(payload)) {
        RemoteBlock::of(object->payload().block()).copies.insert(payload.block());
      }
    }
  }
  return described;
}

ObjectDirectory::BlockPtr ObjectDirectory::make_remote(const RemoteLocator& locator) {
  return std::make_shared<const RemoteBlock>(locator, remotes_);
}

ObjectPtr ObjectDirectory::with_bytes(const ObjectRef& ref, Payload payload) const {
  return std::make_shared<StoredObject>(ref, std::move(payload), store_->budget().census);
}

std::vector<ObjectPtr> ObjectDirectory::resolve(std::vector<WireObject> described) {
  std::vector<ObjectPtr> objects;
  objects.reserve(described.size());
  std::map<BlockRange, BlockPtr> remotes;
  for (WireObject& wire : described) {
    std::optional<Payload> payload;
    if (wire.locator) {
      const BlockRange whole = wire.locator->range;
      payload = local_copy({whole.block, whole.offset + wire.offset, wire.ref.size});
      if (!payload) {
        BlockPtr& block = remotes[whole];
        if (!block) block = make_remote(*wire.locator);
        payload.emplace(block, wire.offset, wire.ref.size);
      }
    } else {
      try {
        payload = store_->copy(wire.bytes);
      } catch (const Error&) {
        payload.emplace(wire.bytes);  // A message cannot be refused, and this is little.
      }
    }
    objects.push_back(with_bytes(wire.ref, std::move(*payload)));
  }
  return objects;
}

void ObjectDirectory::fetch(std::vector<ObjectPtr> objects, std::function<void(Fetched)> done) {
  const auto batch = std::make_shared<Batch>(Batch{std::move(objects), std::move(done)});
  for (std::size_t i = 0; i < batch->objects.size(); ++i) {
    ObjectPtr& object = batch->objects[i];
    if (!is_remote(object->payload())) continue;
    const BlockRange range = *range_of(object->payload());
    if (auto copy = local_copy(range)) {
      object = with_bytes(object->ref(), std::move(*copy));
      continue;
    }
    ++batch->missing;
    auto& waiting = transfers_[range];
    waiting.emplace_back(batch, i);
    if (waiting.size() == 1) transfer(object->payload(), range);
  }
  if (batch->missing > 0) return;
  outbox_.defer(while_alive([batch] { batch->done(std::move(batch->objects)); }));
}

void ObjectDirectory::transfer(const Payload& remote, BlockRange range) {
  auto done = while_alive([this, range](std::variant<Payload, FetchFailure> result) {
    on_transferred(range, std::move(result));
  });
  if (outbox_.peers == nullptr) {
    return outbox_.defer([done]() mutable { done(FetchFailure{false, "the node has left"}); });
  }
  outbox_.peers->fetch(RemoteBlock::of(remote.block()).locator.source, remote.offset(),
                       remote.size(), store_, std::move(done));
}

void ObjectDirectory::on_transferred(BlockRange range, std::variant<Payload, FetchFailure> result) {
  const Payload* copy = std::get_if<Payload>(&result);
  if (copy != nullptr) outbox_.counts.fetched_bytes += range.size;
  if (copy != nullptr && copy->block() && !by_address_.contains(copy->block().get())) {
    // It may be part of a larger copy, and a block is named from its start.
    const std::uint64_t before = start_of(*copy);
    add({range.block, range.offset - before, before + range.size}, copy->block());
  }
  const auto waiting = transfers_.extract(range);
  for (const auto& [batch, index] : waiting.mapped()) {
    if (!batch->done) continue;
    if (copy == nullptr) {
      std::exchange(batch->done, {})(std::get<FetchFailure>(result));
      continue;
    }
    ObjectPtr& object = batch->objects[index];
    if (has_room_for(*copy)) {
      RemoteBlock::of(object->payload().block()).copies.insert(copy->block());
    }
    object = with_bytes(object->ref(), *copy);
    if (--batch->missing == 0) batch->done(std::move(batch->objects));
  }
  outbox_.wake();
}

bool ObjectDirectory::has_room_for(const Payload& copy) const {
  const Quota& memory = *store_->budget().memory;
  return copy.block() && &copy.block()->segment()->quota() == &memory &&
         memory.taken <= memory.limit / 2;
}

void ObjectDirectory::overflow(std::vector<ObjectPtr> objects,
                               std::function<void(std::vector<ObjectPtr>)> done) {
  // By their offsets, which are in one segment.
  std::map<std::uint64_t, std::vector<std::size_t>> blocks;
  for (std::size_t i = 0; i < objects.size(); ++i) {
    const Payload& payload = objects[i]->payload();
    if (store_->has_overflowed(payload)) blocks[payload.block()->extent().offset].push_back(i);
  }
  const auto batch = std::make_shared<Batch>(Batch{std::move(objects), {}, blocks.size()});
  const auto shared_done = std::make_shared<decltype(done)>(std::move(done));
  for (auto& [offset, indices] : blocks) {
    const BlockPtr block = batch->objects[indices.front()]->payload().block();
    const Extent extent = block->extent();
    const OfferId id{outbox_.draw()};
    const RemoteLocator locator{{outbox_.draw(), 0, extent.size},
                                {true, outbox_.options.cluster.self, id}};
    const BlockPtr remote = make_remote(locator);
    add(locator.range, remote)->second.offer = id;
    auto moved = [this, batch, remote, done = shared_done,
                  indices = std::move(indices)](auto error) {
      if (error.empty()) {
        outbox_.counts.overflowed_bytes += remote->extent().size;
        for (const std::size_t i : indices) {
          ObjectPtr& object = batch->objects[i];
          const Payload& old = object->payload();
          object = with_bytes(object->ref(), {remote, start_of(old), old.size()});
        }
      } else {
        log(LogLevel::warn,
            "an object cannot overflow to PostgreSQL, and stays in memory: " + error);
      }
      --overflowing_;
      if (--batch->missing == 0) (*done)(std::move(batch->objects));
    };
    ++overflowing_;
    outbox_.peers->overflow(id, {block, extent.offset, extent.size}, while_alive(std::move(moved)));
  }
}

void ObjectDirectory::keep(Objects objects, NodeId owner) {
  if (!outbox_.is_up(owner)) return;
  for (const ObjectPtr& object : objects) {
    const BlockPtr& block = object->payload().block();
    const auto found = by_address_.find(block.get());
    if (found == by_address_.end()) continue;
    Piece& piece = found->second->second;
    if (!std::exchange(piece.kept, block)) ++kept_count_;
    piece.owners.insert(owner);
  }
}

void ObjectDirectory::keep_copies(Objects objects, NodeId owner) {
  for (const ObjectPtr& object : objects) {
    if (has_room_for(object->payload())) keep({&object, 1}, owner);
  }
}

void ObjectDirectory::note_kept(Objects objects, NodeId worker) {
  for (const ObjectPtr& object : objects) {
    const auto range = range_of(object->payload());
    if (!range) continue;
    KeptElsewhere& kept = kept_elsewhere_[range->block];
    kept.uses.emplace(object->payload().block().get(), object->payload().block());
    kept.workers[worker] = *range;
    plan_sweep();
  }
}

void ObjectDirectory::release(Piece& piece, NodeId owner) {
  if (piece.owners.erase(owner) == 0 || !piece.owners.empty()) return;
  piece.kept.reset();
  --kept_count_;
}

void ObjectDirectory::forget(std::span<const std::uint64_t> blocks, NodeId owner) {
  for (const std::uint64_t block : blocks) {
    for (auto piece = pieces_.lower_bound({block});
         piece != pieces_.end() && piece->first.block == block; ++piece) {
      release(piece->second, owner);
    }
  }
}

void ObjectDirectory::on_down(NodeId peer) {
  for (auto& [range, piece] : pieces_) release(piece, peer);
  for (auto& [block, kept] : kept_elsewhere_) kept.workers.erase(peer);
}

ObjectDirectory::BytesByNode ObjectDirectory::whereabouts(Objects objects) const {
  BytesByNode bytes;
  for (const ObjectPtr& object : objects) {
    const Payload& payload = object->payload();
    if (!payload.block()) continue;
    if (!is_remote(nearest(payload))) bytes[outbox_.options.cluster.self] += payload.size();
    const auto range = range_of(payload);
    if (!range) continue;
    NodeId maker{};
    if (is_remote(payload)) {
      const ByteSource& source = RemoteBlock::of(payload.block()).locator.source;
      if (!source.has_overflowed) bytes[maker = source.owner] += payload.size();
    }
    const auto kept = kept_elsewhere_.find(range->block);
    if (kept == kept_elsewhere_.end()) continue;
    for (const auto& [worker, got] : kept->second.workers) {
      if (worker != maker && covers(got, *range)) bytes[worker] += payload.size();
    }
  }
  return bytes;
}

boost::container::flat_set<NodeId> ObjectDirectory::owners() const {
  boost::container::flat_set<NodeId> all;
  for (const auto& [range, piece] : pieces_) all.insert(piece.owners.begin(), piece.owners.end());
  return all;
}

message::Forget ObjectDirectory::evacuate(NodeId worker) {
  const Quota& memory = *store_->budget().memory;
  std::uint64_t taken = memory.taken;
  for (const auto& [range, waiting] : transfers_) taken += range.size;
  const auto needs_worker = [&](const auto& use) {
    const BlockPtr block = use.second.lock();
    if (!block || !block->is_remote()) return false;
    const RemoteBlock& remote = RemoteBlock::of(block);
    const BlockRange whole = remote.locator.range;
    if (remote.locator.source.owner != worker) return false;
    if (const auto copy = local_copy(whole)) {
      remote.copies.insert(copy->block());
      return false;
    }
    if (!transfers_.contains(whole) && taken + whole.size <= memory.limit / 2) {
      taken += whole.size;
      fetch({with_bytes({}, {block, 0, whole.size})}, [](const Fetched&) {});
    }
    return true;
  };
  message::Forget forget;
  for (auto& [block, kept] : kept_elsewhere_) {
    if (!kept.workers.contains(worker)) continue;
    if (std::count_if(kept.uses.begin(), kept.uses.end(), needs_worker) > 0) continue;
    kept.workers.erase(worker);
    forget.blocks.push_back(block);
  }
  return forget;
}

bool ObjectDirectory::is_used(const Block* address, const std::weak_ptr<const Block>& block) const {
  // Being kept is no use, or two nodes could keep a block for each other for ever.
  const auto found = by_address_.find(address);
  return block.use_count() > (found != by_address_.end() && found->second->second.kept ? 1 : 0);
}

void ObjectDirectory::plan_sweep() {
  if (next_sweep_ != never) return sweep_soon();
  next_sweep_ = outbox_.now() + sweep_pause;
  outbox_.wake();
}

void ObjectDirectory::sweep_soon() {
  if (std::exchange(backoff_, {}) == Duration{} || next_sweep_ <= earliest_sweep_) return;
  if (next_sweep_ == never) return;
  next_sweep_ = std::max(earliest_sweep_, outbox_.now() + sweep_pause);
  outbox_.wake();
}

std::map<NodeId, message::Forget> ObjectDirectory::sweep(bool all) {
  std::map<NodeId, message::Forget> forgotten;
  std::int64_t looked_at = std::ssize(pieces_);
  for (auto kept = kept_elsewhere_.begin(); kept != kept_elsewhere_.end();) {
    auto& uses = kept->second.uses;
    looked_at += std::ssize(uses);
    const auto is_over = [&](const auto& use) { return all || !is_used(use.first, use.second); };
    uses.erase(std::remove_if(uses.begin(), uses.end(), is_over), uses.end());
    if (!uses.empty()) {
      ++kept;
      continue;
    }
    for (const auto& [worker, got] : kept->second.workers) {
      forgotten[worker].blocks.push_back(kept->first);
    }
    kept = kept_elsewhere_.erase(kept);
  }
  std::erase_if(pieces_, [&](const auto& entry) {
    const Piece& piece = entry.second;
    if (!piece.block.expired()) return false;
    if (piece.offer && outbox_.peers != nullptr) outbox_.peers->withdraw(*piece.offer);
    by_address_.erase(piece.address);
    return true;
  });
  earliest_sweep_ = outbox_.now() + sweep_pause + looked_at * sweep_pause_per_block;
  next_sweep_ = pieces_.empty() && kept_elsewhere_.empty() ? never : earliest_sweep_ + backoff_;
  backoff_ = std::min(2 * backoff_ + sweep_pause, longest_backoff);
  return forgotten;
}

}  // namespace sakia::impl
