#pragma once

#include "buckets/durable_store.hpp"
#include "server/service.hpp"

#include <functional>
#include <future>
#include <map>
#include <memory>
#include <string>

namespace sakia::impl {

struct AppStorage;

/// An app in the service of a cluster's node, under one claim. Its calls get `Refusal::Kind::moved`
/// but for the time that `vouch` gives. It must not outlive the service. One thread at a time may
/// use it, and only its constructor and destructor block.
class OwnedApp {
 public:
  struct State {
    std::map<std::uint64_t, std::string> versions;  ///< Hashes by number.
    bool is_empty = false;  ///< The app is not deployed, and no deploy is under way.
    bool has_side_effects = false;
    bool can_store = true;
    bool is_broken = false;  ///< It cannot be loaded.
    RouteClaims claims;
    bool repeats_by_method = true;
    /// What would fail if it closed now: deploys, calls and puts that are not stored.
    std::uint64_t calls = 0;
    std::uint64_t requests = 0;
  };

  /// Loads the app that `writer` has, if any, and resumes its requests. One that cannot be loaded
  /// shows its error. No other holding may have that name. Throws `Outage`, or another `Error`.
  OwnedApp(Service& service, const std::string& app, std::uint64_t epoch,
           std::unique_ptr<DurableStore> writer);
  OwnedApp(const OwnedApp&) = delete;
  /// Closes it, and tries once more to store what had been given to the journal.
  ~OwnedApp();

  [[nodiscard]] State state() const;
  /// Of the oldest running request that is not durable, or zero. A deploy counts as a long one.
  [[nodiscard]] Duration longest_call() const;

  /// No other node serves the app before that value of `uptime`.
  void vouch(Duration until);
  /// Asks the store whether this is still its writer. `done` is called once, on any thread.
  void confirm(std::function<void(bool)> done);
  /// While it is leaving, it refuses new requests and versions.
  void set_leaving(bool is_leaving);
  /// For good: ends its executors and answers all who wait. Its requests stay as they are stored.
  void close();

 private:
  void leave_books();

  Books& books_;
  std::shared_ptr<AppStorage> storage_;
  std::future<void> unloaded_;
};

}  // namespace sakia::impl
