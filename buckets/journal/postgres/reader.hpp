#pragma once

#include "buckets/journal/postgres/connection_source.hpp"
#include "buckets/journal/postgres/postgres_store.hpp"

#include <cstdint>
#include <memory>

namespace sakia::impl::postgres {

/// The reading half of a store. `write` and `settle` throw `UsageError`.
class Reader : public PostgresStore {
 public:
  Reader(std::shared_ptr<ConnectionSource> source, std::uint64_t id)
      : source_{std::move(source)}, id_{id} {}

  void write(const std::function<void(Batch&)>& fill) override;
  bool settle() override;

  std::optional<Details> get(const Name& name, const Allocate& allocate) override;
  std::optional<std::string> get(Space space, std::string_view key) override;
  std::vector<std::optional<std::string>> get_records(std::span<const std::string> keys) override;
  void scan(Space space, const Range& range, Order order, const Visit& visit) override;
  void list_objects(const std::function<void(const Name&)>& visit) override;

 protected:
  [[nodiscard]] ConnectionSource& source() const { return *source_; }
  [[nodiscard]] std::uint64_t id() const { return id_; }

 private:
  /// Gives the place for a value, of which `rest` bytes follow `front`. It may shorten `front`.
  using Place = std::function<char*(std::string_view& front, std::uint64_t rest)>;
  /// Returns whether to go on.
  using VisitRow =
      std::function<bool(std::string_view key, std::string_view value, std::uint64_t rest)>;

  /// Returns false if there is no such row.
  bool read(const std::string& key, const Place& place_for);
  void read_chunks(Connection& connection, const std::string& key, std::span<char> place) const;
  void scan_rows(Range range, Order order, bool wants_values, const VisitRow& visit);

  const std::shared_ptr<ConnectionSource> source_;
  const std::uint64_t id_;
};

}  // namespace sakia::impl::postgres
