#pragma once

#include "buckets/journal/copy/content_sink.hpp"

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace sakia::impl {

/// Tells whether two stores hold the same, in whatever order each gives it.
class ContentDigest final : public ContentSink {
 public:
  void put(DurableStore::Space space, std::string_view key, std::string_view value) override;
  void put(const DurableStore::Write& object) override;

  /// Of all keys and values.
  [[nodiscard]] std::uint64_t size() const { return size_; }
  bool operator==(const ContentDigest& other) const {
    return sum_ == other.sum_ && size_ == other.size_;
  }

 private:
  void add(std::uint64_t seed, std::initializer_list<std::string_view> fields);

  std::uint64_t sum_ = 0;
  std::uint64_t size_ = 0;
};

}  // namespace sakia::impl
