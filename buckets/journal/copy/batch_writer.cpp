#include "buckets/journal/copy/batch_writer.hpp"

#include "core/limits.hpp"

namespace sakia::impl {

void BatchWriter::put(DurableStore::Space space, std::string_view key, std::string_view value) {
  digest_.put(space, key, value);
  values_.push_back({space, std::string{key}, std::string{value}});
  if (fills(key.size() + value.size())) flush();
}

void BatchWriter::put(const DurableStore::Write& object) {
  digest_.put(object);
  const auto& [app, bucket, key] = object.name;
  // One that fills the batch may have any size, so it is not copied.
  if (fills(key.size() + object.details.group.size() + object.bytes.size())) return write(&object);
  objects_.push_back({std::string{app}, std::string{bucket}, std::string{key}, object.details,
                      std::string{object.bytes}});
}

bool BatchWriter::fills(std::size_t size) {
  constexpr std::size_t batch_size = 4 * limits::mib;
  constexpr std::size_t entry_overhead = 256;
  held_size_ += size + entry_overhead;
  return held_size_ >= batch_size;
}

void BatchWriter::write(const DurableStore::Write* last) {
  if (held_size_ == 0) return;
  if (before_batch_) before_batch_();
  store_.write([&](DurableStore::Batch& batch) {
    for (const Value& value : values_) batch.put(value.space, value.key, value.bytes);
    for (const Object& object : objects_) {
      batch.put({{object.app, object.bucket, object.key}, object.details, object.bytes});
    }
    if (last != nullptr) batch.put(*last);
  });
  values_.clear();
  objects_.clear();
  held_size_ = 0;
}

}  // namespace sakia::impl
