#include "actors/remote/object_directory.hpp"

#include "core/log.hpp"

#include <algorithm>
#include <set>

namespace sakia::impl {
namespace {

/// Past this, the further objects of a message are fetched, however small.
constexpr std::uint64_t riding_per_message = 512 * limits::kib;
/// A sweep rests for the first, and for the second with each block that it has looked at.
constexpr Duration sweep_rest = std::chrono::milliseconds{5};
constexpr Duration sweep_rest_per_block = std::chrono::microseconds{5};
/// While nothing happens, it rests ever longer, by up to this.
constexpr Duration longest_calm = std::chrono::seconds{1};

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
  RemoteBlock(const WireObject::Offer& from, std::shared_ptr<int> count)
      : Block{Extent{0, from.stretch.size}}, offer{from}, count{std::move(count)} {}

  static const RemoteBlock& of(const BlockPtr& block) {
    return static_cast<const RemoteBlock&>(*block);
  }

  WireObject::Offer offer;
  std::shared_ptr<int> count;
  /// Of its parts, so that each is fetched once, and is there for those that it is offered to.
  mutable std::set<BlockPtr> copies;
};

/// One call of `fetch`.
struct ObjectDirectory::Order {
  std::vector<ObjectPtr> objects;
  std::function<void(Fetched)> done;  ///< Empty once it has failed.
  std::size_t missing = 0;
};

ObjectDirectory::~ObjectDirectory() {
  for (const auto& [stretch, piece] : pieces_) {
    if (piece.offer && outbox_.peers != nullptr) outbox_.peers->withdraw(*piece.offer);
  }
}

ObjectDirectory::Pieces::iterator ObjectDirectory::add(BlockRange stretch, const BlockPtr& block) {
  plan_sweep();
  return by_address_[block.get()] = pieces_.emplace(stretch, Piece{block, block.get()});
}

std::optional<BlockRange> ObjectDirectory::stretch_of(const Payload& payload) const {
  BlockRange whole;
  if (is_remote(payload)) {
    whole = RemoteBlock::of(payload.block()).offer.stretch;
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
  return local_copy(*stretch_of(payload)).value_or(payload);
}

WireObject::Offer ObjectDirectory::offer_of(const BlockPtr& block) {
  if (block->is_remote()) return RemoteBlock::of(block).offer;
  const auto known = by_address_.find(block.get());
  auto& [stretch, piece] =
      *(known != by_address_.end() ? known->second
                                   : add({outbox_.draw(), 0, block->extent().size}, block));
  if (!piece.offer) outbox_.peers->offer(piece.offer.emplace(OfferId{outbox_.draw()}), block);
  return {stretch, {false, outbox_.options.cluster.self, *piece.offer}};
}

std::vector<WireObject> ObjectDirectory::describe(Objects objects) {
  std::vector<WireObject> described;
  described.reserve(objects.size());
  std::uint64_t riding = 0;
  for (const ObjectPtr& object : objects) {
    WireObject& wire = described.emplace_back(WireObject{object->ref()});
    const Payload payload = nearest(object->payload());
    const std::uint64_t size = payload.size();
    const bool fits = size <= outbox_.options.cluster.ride_size && riding < riding_per_message;
    if (!payload.block() || (!is_remote(payload) && (fits || size <= inline_size))) {
      wire.bytes = payload.bytes();
      riding += size;
    } else {
      wire.offer = offer_of(payload.block());
      wire.offset = start_of(payload);
      if (is_remote(object->payload()) && !is_remote(payload)) {
        RemoteBlock::of(object->payload().block()).copies.insert(payload.block());
      }
    }
  }
  return described;
}

ObjectDirectory::BlockPtr ObjectDirectory::make_remote(const WireObject::Offer& offer) {
  return std::make_shared<const RemoteBlock>(offer, remotes_);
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
    if (wire.offer) {
      const BlockRange whole = wire.offer->stretch;
      payload = local_copy({whole.block, whole.offset + wire.offset, wire.ref.size});
      if (!payload) {
        BlockPtr& block = remotes[whole];
        if (!block) block = make_remote(*wire.offer);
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

bool ObjectDirectory::is_local(Objects objects) {
  return std::ranges::none_of(objects, [](auto& object) { return is_remote(object->payload()); });
}

void ObjectDirectory::fetch(std::vector<ObjectPtr> objects, std::function<void(Fetched)> done) {
  const auto order = std::make_shared<Order>(Order{std::move(objects), std::move(done)});
  for (std::size_t i = 0; i < order->objects.size(); ++i) {
    ObjectPtr& object = order->objects[i];
    if (!is_remote(object->payload())) continue;
    const BlockRange stretch = *stretch_of(object->payload());
    if (auto copy = local_copy(stretch)) {
      object = with_bytes(object->ref(), std::move(*copy));
      continue;
    }
    ++order->missing;
    auto& waiting = transfers_[stretch];
    waiting.emplace_back(order, i);
    if (waiting.size() == 1) transfer(object->payload(), stretch);
  }
  if (order->missing > 0) return;
  outbox_.defer(while_alive([order] { order->done(std::move(order->objects)); }));
}

void ObjectDirectory::transfer(const Payload& remote, BlockRange stretch) {
  auto done = while_alive([this, stretch](std::variant<Payload, FetchFailure> result) {
    on_transferred(stretch, std::move(result));
  });
  if (outbox_.peers == nullptr) {
    return outbox_.defer([done]() mutable { done(FetchFailure{false, "the node has left"}); });
  }
  outbox_.peers->fetch(RemoteBlock::of(remote.block()).offer.source, remote.offset(), remote.size(),
                       store_, std::move(done));
}

void ObjectDirectory::on_transferred(BlockRange stretch,
                                     std::variant<Payload, FetchFailure> result) {
  const Payload* copy = std::get_if<Payload>(&result);
  if (copy != nullptr) outbox_.counts.fetched_bytes += stretch.size;
  if (copy != nullptr && copy->block() && !by_address_.contains(copy->block().get())) {
    // It may be part of a larger copy, and a block is named from its start.
    const std::uint64_t before = start_of(*copy);
    add({stretch.block, stretch.offset - before, before + stretch.size}, copy->block());
  }
  const auto waiting = transfers_.extract(stretch);
  for (const auto& [order, index] : waiting.mapped()) {
    if (!order->done) continue;
    if (copy == nullptr) {
      std::exchange(order->done, {})(std::get<FetchFailure>(result));
      continue;
    }
    ObjectPtr& object = order->objects[index];
    if (has_free_slots_for(*copy)) {
      RemoteBlock::of(object->payload().block()).copies.insert(copy->block());
    }
    object = with_bytes(object->ref(), *copy);
    if (--order->missing == 0) order->done(std::move(order->objects));
  }
  outbox_.wake();
}

bool ObjectDirectory::has_free_slots_for(const Payload& copy) const {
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
  const auto order = std::make_shared<Order>(Order{std::move(objects), {}, blocks.size()});
  const auto shared_done = std::make_shared<decltype(done)>(std::move(done));
  for (auto& [offset, indices] : blocks) {
    const BlockPtr block = order->objects[indices.front()]->payload().block();
    const Extent extent = block->extent();
    const OfferId id{outbox_.draw()};
    const WireObject::Offer offer{{outbox_.draw(), 0, extent.size},
                                  {true, outbox_.options.cluster.self, id}};
    const BlockPtr remote = make_remote(offer);
    add(offer.stretch, remote)->second.offer = id;
    auto moved = [this, order, remote, done = shared_done,
                  indices = std::move(indices)](auto error) {
      if (error.empty()) {
        outbox_.counts.overflowed_bytes += remote->extent().size;
        for (const std::size_t i : indices) {
          ObjectPtr& object = order->objects[i];
          const Payload& old = object->payload();
          object = with_bytes(object->ref(), {remote, start_of(old), old.size()});
        }
      } else {
        log(LogLevel::warn, "an object cannot overflow to Redis, and stays in memory: " + error);
      }
      --overflowing_;
      if (--order->missing == 0) (*done)(std::move(order->objects));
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
    if (has_free_slots_for(object->payload())) keep({&object, 1}, owner);
  }
}

void ObjectDirectory::lend(Objects objects, NodeId worker) {
  for (const ObjectPtr& object : objects) {
    const auto stretch = stretch_of(object->payload());
    if (!stretch) continue;
    Loan& loan = loans_[stretch->block];
    loan.uses.emplace(object->payload().block().get(), object->payload().block());
    loan.workers[worker] = *stretch;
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
  for (auto& [stretch, piece] : pieces_) release(piece, peer);
  for (auto& [block, loan] : loans_) loan.workers.erase(peer);
}

ObjectDirectory::BytesByNode ObjectDirectory::whereabouts(Objects objects) const {
  BytesByNode bytes;
  for (const ObjectPtr& object : objects) {
    const Payload& payload = object->payload();
    if (!payload.block()) continue;
    if (!is_remote(nearest(payload))) bytes[outbox_.options.cluster.self] += payload.size();
    const auto stretch = stretch_of(payload);
    if (!stretch) continue;
    NodeId maker{};
    if (is_remote(payload)) {
      const ByteSource& source = RemoteBlock::of(payload.block()).offer.source;
      if (!source.has_overflowed) bytes[maker = source.owner] += payload.size();
    }
    const auto loan = loans_.find(stretch->block);
    if (loan == loans_.end()) continue;
    for (const auto& [worker, got] : loan->second.workers) {
      if (worker != maker && covers(got, *stretch)) bytes[worker] += payload.size();
    }
  }
  return bytes;
}

boost::container::flat_set<NodeId> ObjectDirectory::owners() const {
  boost::container::flat_set<NodeId> all;
  for (const auto& [stretch, piece] : pieces_) all.insert(piece.owners.begin(), piece.owners.end());
  return all;
}

message::Forget ObjectDirectory::evacuate(NodeId worker) {
  const Quota& memory = *store_->budget().memory;
  std::uint64_t taken = memory.taken;
  for (const auto& [stretch, waiting] : transfers_) taken += stretch.size;
  const auto needs_worker = [&](const auto& use) {
    const BlockPtr block = use.second.lock();
    if (!block || !block->is_remote()) return false;
    const RemoteBlock& remote = RemoteBlock::of(block);
    const BlockRange whole = remote.offer.stretch;
    if (remote.offer.source.owner != worker) return false;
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
  for (auto& [block, loan] : loans_) {
    if (!loan.workers.contains(worker)) continue;
    if (std::count_if(loan.uses.begin(), loan.uses.end(), needs_worker) > 0) continue;
    loan.workers.erase(worker);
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
  if (next_sweep_ != never) return stir();
  next_sweep_ = outbox_.now() + sweep_rest;
  outbox_.wake();
}

void ObjectDirectory::stir() {
  if (std::exchange(calm_, {}) == Duration{} || next_sweep_ <= rested_at_) return;
  if (next_sweep_ == never) return;
  next_sweep_ = std::max(rested_at_, outbox_.now() + sweep_rest);
  outbox_.wake();
}

std::map<NodeId, message::Forget> ObjectDirectory::sweep(bool all) {
  std::map<NodeId, message::Forget> forgotten;
  std::int64_t looked_at = std::ssize(pieces_);
  for (auto loan = loans_.begin(); loan != loans_.end();) {
    auto& uses = loan->second.uses;
    looked_at += std::ssize(uses);
    const auto is_over = [&](const auto& use) { return all || !is_used(use.first, use.second); };
    uses.erase(std::remove_if(uses.begin(), uses.end(), is_over), uses.end());
    if (!uses.empty()) {
      ++loan;
      continue;
    }
    for (const auto& [worker, got] : loan->second.workers) {
      forgotten[worker].blocks.push_back(loan->first);
    }
    loan = loans_.erase(loan);
  }
  std::erase_if(pieces_, [&](const auto& entry) {
    const Piece& piece = entry.second;
    if (!piece.block.expired()) return false;
    if (piece.offer && outbox_.peers != nullptr) outbox_.peers->withdraw(*piece.offer);
    by_address_.erase(piece.address);
    return true;
  });
  rested_at_ = outbox_.now() + sweep_rest + looked_at * sweep_rest_per_block;
  next_sweep_ = pieces_.empty() && loans_.empty() ? never : rested_at_ + calm_;
  calm_ = std::min(2 * calm_ + sweep_rest, longest_calm);
  return forgotten;
}

}  // namespace sakia::impl
