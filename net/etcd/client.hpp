// A client for etcd 3.4 and later, through the JSON gateway on its client port.
#pragma once

#include "net/etcd/settings.hpp"
#include "net/etcd/view.hpp"

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl::etcd {

class Gateway;

enum class LeaseId : std::uint64_t {};

struct Entry {
  std::string key;
  std::optional<std::string> value;  ///< None in the event of its deletion.
  Revision created = 0;
  Revision changed = 0;
  LeaseId lease{};
};

struct Listing {
  Revision revision = 0;
  std::vector<Entry> entries;
};

struct Grant {
  LeaseId lease{};
  Duration time_to_live{};  ///< etcd may give more than it was asked for.
};

/// Reads are linearizable. Calls block for up to `answer_time` for each endpoint, and as long again
/// twice if they must log in. They throw `EtcdUnavailable`, or `Error` if etcd refuses.
/// Thread-safe.
class Client {
 public:
  explicit Client(EtcdSettings settings);
  ~Client();

  std::optional<Entry> get(const std::string& key);
  /// All under `prefix` at one revision, read in pages.
  Listing list(const std::string& prefix);

  /// Makes the key unless it exists, and gives what is there then. None if the lease has ended.
  std::optional<Entry> create(const std::string& key, const std::string& value, LeaseId lease);
  /// Changes the value, unless the key has changed since `old`. Gives what is there then.
  std::optional<Entry> replace(const Entry& old, const std::string& value);
  /// Does nothing unless the key is the one that was `created` then.
  void erase(const std::string& key, Revision created);
  /// Sets `key` under no lease, or erases it if there is no value.
  void set(const std::string& key, const std::optional<std::string>& value);
  /// As `set`, but does nothing unless `guard` is the key that was `created` then.
  void set_if(const std::string& key, const std::optional<std::string>& value,
              const std::string& guard, Revision created);

  Grant grant(std::chrono::seconds time_to_live);
  /// Gives the lease's time to live, or none if it has ended or `key` is no longer under it. The
  /// key is read afterwards, which shows that no deposed leader has answered.
  std::optional<Duration> renew(LeaseId lease, const std::string& key);
  void revoke(LeaseId lease);

  /// Gives `take` the changes under `prefix` from revision `from` on, in whole revisions, for about
  /// `time`, or until another call finds the endpoint dead. Returns false if etcd does not have
  /// that revision.
  bool watch(const std::string& prefix, Revision from, Duration time,
             const std::function<void(const std::vector<Entry>&)>& take);

  /// Ends all calls within 50 ms, and fails later ones.
  void stop();

 private:
  std::unique_ptr<Gateway> gateway_;
};

}  // namespace sakia::impl::etcd
