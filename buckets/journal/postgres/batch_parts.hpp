#pragma once

#include "buckets/durable_store.hpp"
#include "buckets/journal/postgres/changes.hpp"
#include "buckets/journal/postgres/conditional_changes.hpp"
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

  /// `send` gets all parts but the last.
  BatchParts(std::uint64_t store, Send send) : store_{store}, send_{std::move(send)} {}

  void put(const DurableStore::Write& object) override;
  void erase_objects(std::string_view app) override;
  void put(DurableStore::Space space, std::string_view key, std::string_view value) override;
  void erase(DurableStore::Space space, std::string_view key) override;
  void erase(DurableStore::Space space, const DurableStore::Range& range) override;
  bool claim(std::string_view key, std::string_view former, std::string_view value) override;
  void release(std::string_view key, std::string_view value) override;

  /// What has not been sent.
  std::vector<Query> take_last_part();
  [[nodiscard]] const ConditionalChanges& conditional() const { return conditional_; }
  /// Of all that it has been given.
  [[nodiscard]] BatchSize size() const { return size_; }

 private:
  std::vector<Query> take_part();
  void put_row(std::string key, std::string front, std::string_view bytes);
  /// Sends them first if they are full.
  Changes& changes();

  const std::uint64_t store_;
  const Send send_;
  Changes changes_;
  ConditionalChanges conditional_;
  bool closes_partitions_ = false;  ///< The next part does.
  BatchSize size_;
};

}  // namespace sakia::impl::postgres
