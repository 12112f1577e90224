#include "buckets/transfer/data_fetcher.hpp"

#include <sakia/error.hpp>
#include "buckets/transfer/lane.hpp"
#include "buckets/transfer/transfers.hpp"
#include "core/threads.hpp"
#include "net/peer/poller.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <tuple>
#include <vector>

namespace sakia::impl {

class DataFetcher::Impl {
 public:
  explicit Impl(DataPortOptions options) : options_{std::move(options)} {
    check_node_name(options_.self.name);
    thread_ = start_thread([this] { run(); });
  }

  ~Impl() {
    is_stopping_ = true;
    poller_.wake();
    thread_.join();
  }

  FetchId fetch(RemoteBytes source, std::shared_ptr<AppStore> into,
                std::function<void(Fetched)> done) {
    const FetchId id{++last_id_};
    post(Fetch{id, std::move(source), std::move(into), std::move(done)});
    return id;
  }

  /// An ID alone cancels.
  using Order = std::variant<Fetch, FetchId>;

  void post(Order order) {
    std::unique_lock lock{mutex_};
    orders_.push_back(std::move(order));
    const bool is_first = orders_.size() == 1;
    lock.unlock();
    if (is_first) poller_.wake();
  }

 private:
  /// A node, its address, and whether it is the lane for transfers of several reads.
  using Route = std::tuple<PeerId, std::string, std::uint16_t, bool>;

  struct OpenLane {
    Route route;
    std::unique_ptr<Lane> lane;
  };

  void run() {
    ::pthread_setname_np(::pthread_self(), "sakia-fetch");
    while (!is_stopping_) {
      // From before the look at the sockets, or a stall of this node would count against its peers.
      const Duration time = uptime();
      for (const epoll_event& event : poller_.wait(due_.empty() ? next_check_ : Duration{})) {
        const auto found = lanes_.find(event.data.u64);
        if (found == lanes_.end()) continue;
        found->second.lane->socket().on_events(event.events);
        due_.insert(found->first);
      }
      take_orders();
      for (auto tag = due_.begin(); tag != due_.end();) {
        tag = take_turn(*tag) ? std::next(tag) : due_.erase(tag);
      }
      if (time >= next_check_) check(time);
    }
    // Those who hear of the end may fetch again.
    do {
      transfers_.cancel_all();
    } while (take_orders());
  }

  bool take_orders() {
    std::vector<Order> orders;
    {
      const std::lock_guard lock{mutex_};
      orders.swap(orders_);
    }
    for (Order& order : orders) {
      if (const auto* id = std::get_if<FetchId>(&order)) {
        transfers_.cancel(*id);
      } else if (const auto transfer = transfers_.add(std::get<Fetch>(std::move(order)))) {
        if (!is_stopping_) start(transfer);
      }
    }
    return !orders.empty();
  }

  void start(const std::shared_ptr<Transfer>& transfer) {
    const Peer& node = transfer->source.node;
    const Route route{node.id, node.address.host, node.address.port,
                      transfer->source.size > data_limits::read_size};
    if (!routes_.contains(route)) {
      try {
        auto lane = std::make_unique<Lane>(options_, node, transfers_);
        const Poller::Tag tag = poller_.watch(lane->socket().fd());
        lanes_.emplace(tag, OpenLane{route, std::move(lane)});
        routes_.emplace(route, tag);
      } catch (const Error& error) {
        return transfers_.fail(*transfer, FetchError::Kind::unreachable, error.what());
      }
    }
    const Poller::Tag tag = routes_.at(route);
    lanes_.at(tag).lane->add(transfer);
    due_.insert(tag);
  }

  /// Returns whether it could go on at once.
  bool take_turn(Poller::Tag tag) {
    Lane& lane = *lanes_.at(tag).lane;
    const Lane::Next next = lane.take_turn();
    next_check_ = std::min(next_check_, lane.deadline());
    if (next == Lane::Next::close) close(tag);
    return next == Lane::Next::go_on;
  }

  void check(Duration time) {
    next_check_ = Duration::max();
    for (auto entry = lanes_.begin(); entry != lanes_.end();) {
      const Poller::Tag tag = entry->first;
      Lane& lane = *(entry++)->second.lane;
      if (time < lane.deadline()) {
        next_check_ = std::min(next_check_, lane.deadline());
        continue;
      }
      lane.give_up();
      due_.erase(tag);
      close(tag);
    }
  }

  void close(Poller::Tag tag) { routes_.erase(lanes_.extract(tag).mapped().route); }

  const DataPortOptions options_;
  Poller poller_;

  std::mutex mutex_;
  std::vector<Order> orders_;  ///< Under `mutex_`.
  std::atomic<std::uint64_t> last_id_{0};
  std::atomic<bool> is_stopping_{false};

  // The thread's own.
  Transfers transfers_;
  std::map<Poller::Tag, OpenLane> lanes_;
  std::map<Route, Poller::Tag> routes_;
  std::set<Poller::Tag> due_;
  Duration next_check_ = Duration::max();

  std::thread thread_;
};

DataFetcher::DataFetcher(DataPortOptions options)
    : impl_{std::make_unique<Impl>(std::move(options))} {}

DataFetcher::~DataFetcher() = default;

FetchId DataFetcher::fetch(RemoteBytes source, std::shared_ptr<AppStore> into,
                           std::function<void(Fetched)> done) {
  return impl_->fetch(std::move(source), std::move(into), std::move(done));
}

void DataFetcher::cancel(FetchId id) { impl_->post(id); }

}  // namespace sakia::impl
