#pragma once

#include "actors/deploys/version_loader.hpp"
#include "actors/partitions/following.hpp"
#include "actors/partitions/node_messages.hpp"

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// A follower's side of partitions whose homes are other nodes. It checks their terms, counts how
/// long those last, loads their versions, and leaves the rest to `Following`.
class TermsReceiver {
 public:
  TermsReceiver(const ServiceContext& context, const AppTable& apps, VersionLoader& loader,
                Following& following)
      : context_{context}, apps_{apps}, loader_{loader}, following_{following} {}

  /// Takes terms for that storage's partition from now on, of homes from its `epoch` on.
  void open(const AppStoragePtr& storage, AppNumber app);
  void close(const AppStorage& storage) { partitions_.erase(storage.partition()); }

  /// The other side of `TermsCarrier::send_terms`. Throws `Error` for damaged terms.
  void on_terms(std::string_view bytes, Reply<std::string> reply);

 private:
  struct Partition {
    AppStoragePtr storage;
    AppCommons commons;
    HeldLease lease;
    NodeTerms terms{};           ///< The latest.
    std::uint64_t revision = 0;  ///< Its own, since each home counts anew.
    std::set<std::uint64_t> loading{};
    Duration next_load{};  ///< After a failure.
  };
  using PartitionPtr = std::shared_ptr<Partition>;

  void on_deleted(const PartitionPtr& partition, Reply<std::string> reply);
  /// `loaded` may be null.
  [[nodiscard]] FollowerTerms terms_of(const Partition& partition, const VersionPtr& loaded) const;
  void load_missing(const PartitionPtr& partition);
  Async<> load(PartitionPtr partition, StoredVersion stored);

  const ServiceContext& context_;
  const AppTable& apps_;
  VersionLoader& loader_;
  Following& following_;
  std::map<PartitionId, PartitionPtr> partitions_;
};

}  // namespace sakia::impl
