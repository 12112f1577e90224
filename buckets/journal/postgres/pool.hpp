#pragma once

#include "buckets/journal/postgres/connection_source.hpp"
#include "buckets/journal/postgres/connection_string.hpp"
#include "buckets/journal/postgres/settings.hpp"

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <vector>

namespace sakia::impl::postgres {

/// A bounded number of connections to the primary, made when they are needed. Callers that find
/// none free wait in turn. Each new connection checks the server's version, settings and schema.
/// When one breaks, all are replaced, since they may lead to a former primary. So they are when a
/// new one leads to another server. Thread-safe.
class Pool final : public ConnectionSource {
 public:
  /// Throws `UsageError` for a bad connection string.
  explicit Pool(const PostgresSettings& settings) : settings_{settings}, target_{settings} {}

  Lease use(const std::function<void(Connection&)>& work) override;
  std::shared_ptr<ConnectionSource> snapshot() override;
  [[nodiscard]] std::uint64_t generation() const override { return generation_; }
  [[nodiscard]] const std::string& name() const override { return target_.name(); }

 private:
  /// The right to one connection.
  struct Slot {
    std::unique_ptr<Connection> connection;
    std::string label;  ///< By which the server knows it.
    std::uint64_t generation = 0;
  };

  Lease lease(Duration end);
  Slot take_slot(Duration end);
  void give_back(Slot slot);
  /// Closes the connection, and notes what follows if it is broken. Call it under the mutex.
  void discard(Slot& slot);
  void connect(Slot& slot, Duration silence);
  /// Keeps the one with the latest timeline.
  void choose_primary(Slot& slot, std::vector<Handle> candidates, Duration silence);
  void end_abandoned(Connection& connection);
  [[nodiscard]] Duration silence_until(Duration end) const;

  const PostgresSettings settings_;
  const ConnectionString target_;
  std::atomic<std::uint64_t> generation_{0};

  std::mutex mutex_;
  std::vector<Slot> idle_;
  std::size_t lent_ = 0;
  std::list<std::condition_variable> waiters_;
  /// The labels of broken connections. Their processes may hold locks, or wait for a standby
  /// without end, and would use up the server's connections.
  std::vector<std::string> abandoned_;
  std::string timeline_;  ///< The latest that a primary has shown, in 8 hexadecimal digits.
  std::string server_;    ///< Tells the one that this generation leads to from any other.
};

}  // namespace sakia::impl::postgres
