#pragma once

#include "actors/apps/ownership.hpp"
#include "buckets/journal/redis/redis_store.hpp"

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

namespace sakia::impl {

/// Opens the stores of a cluster's apps in Redis, each under `CLUSTER:apps:APP`. It must outlive
/// them. Its calls and theirs block, and throw `Outage` or another `Error`. Thread-safe.
///
/// Once one of them has waited for Redis in vain, one at a time tries again and the others fail at
/// once, so that callers do not queue up behind a dead server.
class AppStores {
 public:
  AppStores(RedisSettings settings, const std::string& cluster);

  /// Whether Redis lets this node in, and is set up as it must be.
  void check();
  bool has_app(const std::string& app);

  std::unique_ptr<DurableStore> open_reader(const std::string& app);
  /// For functions, which an outage should cost no attempt: this and the store's reading of objects
  /// wait for Redis until `stop_waiting`.
  std::unique_ptr<DurableStore> open_patient_reader(const std::string& app);
  void stop_waiting() { is_stopping_ = true; }
  /// A write that throws has changed nothing, or else no later one will. `on_lost` is called once,
  /// within a write, when none can succeed any more: the store has a later writer, or does not hold
  /// what this one was told.
  std::unique_ptr<DurableStore> open_writer(const std::string& app, std::uint64_t epoch,
                                            std::function<void(const std::string&)> on_lost);

  /// Erases all that is left of an app that is not deployed. Returns false if it is.
  bool erase_remains(const std::string& app, std::uint64_t epoch);

 private:
  class Store;
  class PatientReader;

  void reach(const std::function<void()>& call);
  void outwait(const std::function<void()>& call);

  const RedisSettings settings_;
  const std::string prefix_;

  std::atomic<bool> is_stopping_{false};
  std::mutex mutex_;
  std::string outage_;  ///< Empty while Redis answers.
  Duration next_try_{};
};

}  // namespace sakia::impl
