#pragma once

#include "buckets/store/object.hpp"
#include "buckets/store/segment.hpp"

#include <filesystem>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>

namespace sakia::impl {

class AppQuotas;

/// What a node's apps share of the store. Copies share it too.
struct StoreBudget {
  StoreBudget(std::uint64_t store_size, std::uint64_t spill_quota,
              std::filesystem::path spill_folder, std::uint64_t overflow_size = 0);

  /// The same, with that app's part of it as a further limit, and with a census of its own.
  [[nodiscard]] StoreBudget for_app(const std::shared_ptr<AppQuotas>& apps,
                                    const std::string& app) const;

  std::shared_ptr<Quota> memory;
  std::shared_ptr<Quota> spill;
  /// In a cluster: memory for objects on their way to or from PostgreSQL, while the other two are
  /// full.
  std::shared_ptr<Quota> overflow;
  std::shared_ptr<ObjectCensus> census;
  std::filesystem::path spill_folder;  ///< Made when it is first needed.
  /// These are null unless it is `for_app`.
  std::shared_ptr<const AppQuota> app_memory, app_spill, app_metadata;
};

/// One app's part of the store. Thread-safe. Its calls throw `Error` when the store is full.
class AppStore {
 public:
  explicit AppStore(StoreBudget budget);

  /// At least `size` bytes and `preferred` if that is easy: in memory, or else in the spill file.
  Lease lease(std::uint64_t size, std::uint64_t preferred = 0);
  /// Whether the quotas leave room for such a lease now.
  [[nodiscard]] bool has_room(std::uint64_t size) const;
  /// The first `size` bytes of a lease that this process has written.
  static Payload seal(Lease lease, std::uint64_t size);

  Payload copy(std::string_view bytes);
  /// Maps a large regular file; reads anything else, such as a pipe, to its end.
  /// Throws `UsageError` if it cannot be read.
  Payload read_file(const std::filesystem::path& path);
  /// The same for an open descriptor, from its position. `name` is for messages.
  Payload read_fd(int fd, std::string_view name);
  /// Throws `UsageError` if the key or group is too long.
  std::shared_ptr<StoredObject> make_object(ObjectRef ref, Payload payload);

  /// The same object with its ID, copied if its bytes lie in another store and this one has room.
  ObjectPtr take_over(const ObjectPtr& object);
  /// An object of this store with the bytes of all those, and with any labels. It copies them,
  /// unless there is one and it lies here already.
  ObjectPtr join(std::span<const ObjectPtr> objects);

  /// Whether its bytes take room of `StoreBudget::overflow`.
  [[nodiscard]] bool has_overflowed(const Payload& payload) const {
    return overflow_ && payload.block() && payload.block()->segment() == overflow_;
  }

  [[nodiscard]] const StoreBudget& budget() const { return budget_; }
  void trim();

 private:
  std::shared_ptr<Segment> spill_segment();
  bool holds(const Payload& payload);
  void check_metadata(std::uint64_t taken);
  std::optional<Payload> map_file(int fd, const InputStamp& stamp);

  const StoreBudget budget_;
  const std::shared_ptr<Segment> memory_;
  const std::shared_ptr<Segment> overflow_;         ///< Null outside a cluster.
  const std::shared_ptr<Quota> mapped_files_;       ///< Has one more owner for each mapped file.
  std::atomic<std::uint64_t> checked_metadata_{0};  ///< So much is known to be allowed.
  std::mutex spill_mutex_;
  std::shared_ptr<Segment> spill_;
};

}  // namespace sakia::impl
