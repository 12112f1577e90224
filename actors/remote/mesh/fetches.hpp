// A node's fetches, from other nodes and from PostgreSQL: which are tried again, and when they
// fail.
#pragma once

#include "actors/remote/mesh/address_book.hpp"
#include "actors/remote/mesh/overflow.hpp"
#include "actors/remote/peers.hpp"
#include "buckets/transfer/data_fetcher.hpp"
#include "net/inbox.hpp"
#include "net/loop.hpp"

#include <map>
#include <optional>
#include <unordered_map>

namespace sakia::impl {

namespace fetch_limits {

/// Under way on one node.
inline constexpr std::size_t fetches = 1'000'000;
/// After a broken connection or a wrong checksum, or if its owner is not in the view yet, a fetch
/// is tried again for so long, with pauses that double.
inline constexpr Duration retry_time = std::chrono::seconds{1};
inline constexpr Duration first_pause = std::chrono::milliseconds{5};

}  // namespace fetch_limits

/// Make and destroy it in a job of the loop, and use it on that thread. Close the inbox first.
class Fetches final : Loop::Member {
 public:
  using Done = std::function<void(std::variant<Payload, FetchFailure>)>;

  Fetches(Loop& loop, Inbox& inbox, const AddressBook& book, DataFetcher& fetcher,
          Overflow& overflow);
  Fetches(const Fetches&) = delete;
  ~Fetches();

  /// As `Peers::fetch`.
  void add(ByteSource source, std::uint64_t offset, std::uint64_t size,
           std::shared_ptr<AppStore> into, Done done);
  /// Fails the fetches from a node that has left the view.
  void on_left(NodeId node);

 private:
  using Number = std::uint64_t;

  struct PendingFetch {
    ByteSource source;
    std::uint64_t offset;
    std::uint64_t size;
    std::shared_ptr<AppStore> into;
    Done done;
    std::string origin = "another node";
    std::optional<FetchId> under_way{};
    Time last_retry = never;
    Duration pause = fetch_limits::first_pause;
  };

  void start(Number number, PendingFetch& fetch);
  void on_fetched(Number number, Fetched fetched);
  void on_alarm() override;

  Loop& loop_;
  Inbox& inbox_;
  const AddressBook& book_;
  DataFetcher& fetcher_;
  Overflow& overflow_;
  std::unordered_map<Number, PendingFetch> pending_;
  std::multimap<Time, Number> retries_;
  Number last_number_ = 0;
};

}  // namespace sakia::impl
