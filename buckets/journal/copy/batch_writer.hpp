#pragma once

#include "buckets/journal/copy/content_digest.hpp"

#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Fills a store in batches of a bounded size. Its calls block, and throw `Error`.
class BatchWriter final : public ContentSink {
 public:
  /// `before_batch` may throw, to end the copy.
  explicit BatchWriter(DurableStore& store, std::function<void()> before_batch = {})
      : store_{store}, before_batch_{std::move(before_batch)} {}

  void put(DurableStore::Space space, std::string_view key, std::string_view value) override;
  void put(const DurableStore::Write& object) override;
  /// Stores what it still holds.
  void flush() { write(nullptr); }

  /// Of all that it was given.
  [[nodiscard]] const ContentDigest& digest() const { return digest_; }

 private:
  struct Value {
    DurableStore::Space space;
    std::string key;
    std::string bytes;
  };
  struct Object {
    std::string app;
    std::string bucket;
    std::string key;
    DurableStore::Details details;
    std::string bytes;
  };

  /// Counts an entry. Returns whether the batch is then full.
  bool fills(std::size_t size);
  void write(const DurableStore::Write* last);

  DurableStore& store_;
  const std::function<void()> before_batch_;
  ContentDigest digest_;
  std::vector<Value> values_;
  std::vector<Object> objects_;
  std::size_t held_size_ = 0;
};

}  // namespace sakia::impl
