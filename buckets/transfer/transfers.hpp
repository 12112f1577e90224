// The fetcher's record of who waits for which bytes, and which copies exist. It knows no socket.
#pragma once

#include "buckets/store/store.hpp"
#include "buckets/transfer/fetch.hpp"
#include "buckets/transfer/frames.hpp"

#include <map>
#include <optional>
#include <unordered_map>

namespace sakia::impl {

struct Fetch {
  FetchId id{};
  RemoteBytes source;
  std::shared_ptr<AppStore> store;
  std::function<void(Fetched)> done;
};

/// Bytes on their way into a store.
struct Transfer {
  /// Where byte `offset` of the offer goes. Only until it has ended.
  [[nodiscard]] char* place_of(std::uint64_t offset) {
    return (lease ? lease->data() : few_bytes.data()) + (offset - source.offset);
  }
  [[nodiscard]] bool has_ended() const { return fetches.empty(); }

  RemoteBytes source;
  std::map<FetchId, Fetch> fetches;
  std::optional<Lease> lease;
  std::string few_bytes;  ///< In place of a lease.
  std::uint64_t asked = 0;
  std::uint64_t received = 0;
};

/// For one thread.
class Transfers {
 public:
  /// Gives a transfer if the fetch needs a new one.
  std::shared_ptr<Transfer> add(Fetch fetch);
  void cancel(FetchId id);
  void cancel_all();

  /// Both do nothing if it has ended.
  void complete(Transfer& transfer);
  void fail(Transfer& transfer, FetchError::Kind kind, const std::string& reason);

 private:
  struct Key {
    const AppStore* store;
    PeerId node;
    OfferId offer;
    std::uint64_t offset;
    std::uint64_t size;

    friend auto operator<=>(const Key&, const Key&) = default;
  };

  /// A transfer, and then its copy.
  struct Known {
    std::weak_ptr<AppStore> store;  ///< Another store may get the same address.
    std::weak_ptr<Transfer> transfer;
    std::weak_ptr<const Block> block{};
    std::uint64_t block_offset = 0;
  };

  static Key key_of(const AppStore* store, const RemoteBytes& source);
  static bool is_dead(const Known& known);
  bool share(Fetch& fetch);
  void join(const std::shared_ptr<Transfer>& transfer, Fetch fetch);
  std::map<FetchId, Fetch> end(Transfer& transfer);

  std::map<Key, Known> known_;
  std::size_t next_sweep_ = 0;  ///< At that size of `known_`.
  std::unordered_map<FetchId, std::shared_ptr<Transfer>> waiting_;
};

}  // namespace sakia::impl
