#pragma once

#include "buckets/journal/postgres/connection_source.hpp"

#include <memory>

namespace sakia::impl::postgres {

/// One read-only transaction, on a connection that it keeps. One thread uses it at a time.
class Snapshot final : public ConnectionSource {
 public:
  explicit Snapshot(std::unique_ptr<ConnectionSource> source);

  Lease use(const std::function<void(Connection&)>& work) override;
  /// Throws `UsageError`.
  std::shared_ptr<ConnectionSource> snapshot() override;
  [[nodiscard]] std::uint64_t generation() const override { return 0; }
  [[nodiscard]] const std::string& name() const override { return source_->name(); }

 private:
  const std::unique_ptr<ConnectionSource> source_;
  const Lease connection_;
};

/// Begins a transaction whose statements all see the moment of the first.
inline constexpr const char* begin_reading = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY";

}  // namespace sakia::impl::postgres
