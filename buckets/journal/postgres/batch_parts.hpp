#pragma once

#include "buckets/durable_store.hpp"
#include "buckets/journal/postgres/changes.hpp"
#include "buckets/journal/postgres/slowness.hpp"

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace sakia::impl::postgres {

/// Turns a batch into statements, in parts of a bounded size. A usual batch is one part.
class BatchParts final : public DurableStore::Batch {
 public:
  using Send = std::function<void(std::vector<Query> part)>;

  /// `send` gets all parts but the last. `has_chunks` is whether the store may have any, and is set
  /// once it may.
  BatchParts(std::uint64_t store, bool& has_chunks, Send send)
      : store_{store}, has_chunks_{has_chunks}, send_{std::move(send)} {}

  void put(const DurableStore::Write& object) override;
  void erase_objects(std::string_view app) override;
  void put(DurableStore::Space space, std::string_view key, std::string_view value) override;
  void erase(DurableStore::Space space, std::string_view key) override;
  void erase(DurableStore::Space space, const DurableStore::Range& range) override;

  /// What has not been sent.
  std::vector<Query> take_part();
  /// Of all that it has been given.
  [[nodiscard]] BatchSize size() const { return size_; }

 private:
  void put_row(std::string key, std::string front, std::string_view bytes);
  /// Sends them first if they are full.
  Changes& changes();

  const std::uint64_t store_;
  bool& has_chunks_;
  const Send send_;
  Changes changes_;
  BatchSize size_;
};

}  // namespace sakia::impl::postgres
