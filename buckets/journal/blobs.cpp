#include "buckets/journal/blobs.hpp"

#include "buckets/journal/keys.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

using enum DurableStore::Space;

constexpr std::size_t piece_size = DurableStore::piece_size;
/// A longer document goes to a blob, so that many rows share a page.
constexpr std::size_t longest_inline_row = 900;

/// Keeps bytes that live on disk out of this process's memory.
void forget(const Segment& segment, std::uint64_t offset, std::uint64_t size) {
  if (segment.kind() != SegmentKind::memory) segment.mapping().forget(offset, size);
}

void erase_blob(DurableStore::Batch& batch, std::string_view owner, std::uint64_t number) {
  batch.erase(pieces, keys::under(keys::with(owner, number)));
}

/// Stands for an object whose payload has not been read.
struct UnloadedObject final : StoredObject {
  explicit UnloadedObject(StoredPayload on_disk)
      : StoredObject{on_disk.ref, {}, nullptr}, stored{std::move(on_disk)} {}

  StoredPayload stored;
};

}  // namespace

std::string Blobs::write(DurableStore::Batch& batch, std::string_view owner, std::string head,
                         Packed value, Mode mode) {
  has_added_rows_ = mode != Mode::replace;
  if (mode == Mode::replace) {
    if (is_in_doubt_) {
      doubt();
      batch.erase(pieces, keys::under(owner));
      is_in_doubt_ = false;
    }
    for (auto& [block, stretches] : blocks_) {
      for (auto& [offset, blob] : stretches) blob.is_named = false;
    }
  }
  write_missing(batch, owner, value.objects);

  Document document{std::move(value.bytes)};
  document.objects.reserve(value.objects.size());
  for (const ObjectPtr& object : value.objects) {
    StoredPayload& stored = document.objects.emplace_back(StoredPayload{object->ref()});
    if (auto* found = find(object->payload())) {
      found->second.is_named = true;
      stored.blob = found->second.name;
      stored.offset = object->payload().locator().offset - found->first;
    } else {
      stored.bytes = object->payload().bytes();
    }
  }
  if (mode == Mode::replace) erase_unnamed(batch, owner);

  JournalRow row{std::move(head), to_bytes(document)};
  row.is_delta = mode == Mode::add_delta;
  if (row.head.size() + row.document.size() > longest_inline_row) {
    row.blob = write_blob(batch, owner, Payload{std::exchange(row.document, {})});
    others_.push_back(row.blob.number);
  }
  return to_bytes(row);
}

void Blobs::doubt() {
  blocks_.clear();
  others_.clear();
  is_in_doubt_ = true;
}

std::uint64_t Blobs::size() const {
  std::uint64_t size = 0;
  for (const auto& [block, stretches] : blocks_) {
    for (const auto& [offset, blob] : stretches) size += blob.name.size;
  }
  return size;
}

void Blobs::write_missing(DurableStore::Batch& batch, std::string_view owner,
                          const std::vector<ObjectPtr>& objects) {
  std::vector<const Payload*> missing;
  for (const ObjectPtr& object : objects) {
    const Payload& payload = object->payload();
    if (payload.block() && payload.size() > 0 && !find(payload)) missing.push_back(&payload);
  }
  std::ranges::sort(missing, {}, [](const Payload* payload) {
    return std::pair{payload->block().get(), payload->locator().offset};
  });
  // Slices that touch or overlap make one blob.
  for (auto next = missing.begin(); next != missing.end();) {
    const auto& block = (*next)->block();
    const std::uint64_t start = (*next)->locator().offset;
    std::uint64_t end = start;
    for (; next != missing.end() && (*next)->block() == block; ++next) {
      const Locator slice = (*next)->locator();
      if (slice.offset > end) break;
      end = std::max(end, slice.offset + slice.size);
    }
    const BlobName name = write_blob(batch, owner, Payload{block, start, end - start});
    // Those that lie within it would hide it from `find`.
    Stretches& stretches = blocks_[block];
    for (auto old = stretches.lower_bound(start); old != stretches.end() && old->first < end;) {
      const bool is_within = old->first + old->second.name.size <= end;
      if (is_within) others_.push_back(old->second.name.number);
      old = is_within ? stretches.erase(old) : std::next(old);
    }
    stretches.emplace(start, Blob{name});
  }
}

BlobName Blobs::write_blob(DurableStore::Batch& batch, std::string_view owner,
                           const Payload& bytes) {
  const BlobName name{++last_number_, bytes.size()};
  const std::string prefix = keys::with(owner, name.number);
  for (std::uint64_t at = 0; at < name.size; at += piece_size) {
    const std::string_view piece = bytes.bytes().substr(at, piece_size);
    batch.put(pieces, keys::with(prefix, at), piece);
    if (bytes.block()) forget(*bytes.block()->segment(), bytes.locator().offset + at, piece.size());
  }
  return name;
}

Blobs::Stretches::value_type* Blobs::find(const Payload& payload) {
  if (!payload.block() || payload.size() == 0) return nullptr;
  const auto block = blocks_.find(payload.block());
  if (block == blocks_.end()) return nullptr;
  const Locator wanted = payload.locator();
  auto stretch = block->second.upper_bound(wanted.offset);
  if (stretch == block->second.begin()) return nullptr;
  --stretch;
  const bool covers = wanted.offset + wanted.size <= stretch->first + stretch->second.name.size;
  return covers ? &*stretch : nullptr;
}

void Blobs::erase_unnamed(DurableStore::Batch& batch, std::string_view owner) {
  for (const std::uint64_t number : std::exchange(others_, {})) erase_blob(batch, owner, number);
  for (auto block = blocks_.begin(); block != blocks_.end();) {
    std::erase_if(block->second, [&](const auto& stretch) {
      if (!stretch.second.is_named) erase_blob(batch, owner, stretch.second.name.number);
      return !stretch.second.is_named;
    });
    block = block->second.empty() ? blocks_.erase(block) : std::next(block);
  }
}

Packed RowReader::read_packed(const JournalRow& row) {
  blobs_.has_added_rows_ = ++row_count_ > 1;
  std::string large(row.blob.size, '\0');
  if (row.blob.number != 0) {
    read_blob(row.blob, large.data(), nullptr);
    blobs_.others_.push_back(row.blob.number);
  }
  auto document = unpack<Document>(row.blob.number != 0 ? large : row.document);
  Packed packed{std::move(document.value)};
  if (into_ == nullptr) return packed;
  for (StoredPayload& stored : document.objects) {
    if (stored.blob.number != 0) named_.insert(stored.blob.number);
    packed.objects.push_back(std::make_shared<const UnloadedObject>(std::move(stored)));
  }
  return packed;
}

ObjectPtr RowReader::load_object(const StoredObject& unloaded) {
  const StoredPayload& stored = static_cast<const UnloadedObject&>(unloaded).stored;
  return into_->make_object(stored.ref, payload_of(stored));
}

Blobs RowReader::blobs() && {
  for (const std::uint64_t number : named_) {
    if (!loaded_.contains(number)) blobs_.others_.push_back(number);
    blobs_.last_number_ = std::max(blobs_.last_number_, number);
  }
  return std::move(blobs_);
}

Payload RowReader::payload_of(const StoredPayload& stored) {
  if (stored.blob.number == 0) return into_->copy(stored.bytes);
  auto blob = loaded_.find(stored.blob.number);
  if (blob == loaded_.end()) {
    Lease room = into_->lease(stored.blob.size);
    read_blob(stored.blob, room.data(), &room);
    const Extent place{room.extent().offset, stored.blob.size};
    const Payload whole{room.commit(place), place.offset, place.size};
    blob = loaded_.emplace(stored.blob.number, whole).first;
    blobs_.blocks_[whole.block()].emplace(place.offset, Blobs::Blob{stored.blob});
  }
  const Payload& whole = blob->second;
  if (stored.offset > whole.size() || stored.ref.size > whole.size() - stored.offset) {
    throw MissingPiece{};
  }
  return {whole.block(), whole.locator().offset + stored.offset, stored.ref.size};
}

void RowReader::read_blob(BlobName name, char* into, const Lease* lease) {
  const std::string prefix = keys::with(owner_, name.number);
  for (std::uint64_t at = 0; at < name.size;) {
    const auto piece = disk_.get(pieces, keys::with(prefix, at));
    if (!piece || piece->empty() || piece->size() > name.size - at) throw MissingPiece{};
    piece->copy(into + at, piece->size());
    if (lease != nullptr) forget(*lease->segment(), lease->extent().offset + at, piece->size());
    at += piece->size();
  }
  blobs_.last_number_ = std::max(blobs_.last_number_, name.number);
}

}  // namespace sakia::impl
