#include "buckets/transfer/data_fetcher.hpp"

#include <sakia/error.hpp>
#include "buckets/transfer/lane.hpp"
#include "buckets/transfer/transfers.hpp"
#include "net/inbox.hpp"
#include "net/loop.hpp"

#include <atomic>
#include <map>
#include <tuple>

namespace sakia::impl {

class DataFetcher::Impl {
 public:
  explicit Impl(DataPortOptions options) : options_{std::move(options)} {
    check_node_name(options_.self.name);
  }

  ~Impl() {
    inbox_->post([this] {
      is_stopping_ = true;
      lanes_.clear();
      transfers_.cancel_all();
    });
    loop_.stop();
  }

  FetchId fetch(RemoteBytes source, std::shared_ptr<AppStore> into,
                std::function<void(Fetched)> done) {
    const FetchId id{++last_id_};
    inbox_->post(
        [this, fetch = Fetch{id, std::move(source), std::move(into), std::move(done)}]() mutable {
          if (const auto transfer = transfers_.add(std::move(fetch))) start(transfer);
        });
    return id;
  }

  void cancel(FetchId id) {
    inbox_->post([this, id] { transfers_.cancel(id); });
  }

 private:
  /// A node, its address, and whether it is the lane for transfers of several reads.
  using Route = std::tuple<PeerId, std::string, std::uint16_t, bool>;

  void start(const std::shared_ptr<Transfer>& transfer) {
    if (is_stopping_) return transfers_.cancel_all();  // One who was cancelled has fetched again.
    const Peer& node = transfer->source.node;
    const Route route{node.id, node.address.host, node.address.port,
                      transfer->source.size > data_limits::read_size};
    auto lane = lanes_.find(route);
    try {
      if (lane == lanes_.end()) {
        const auto close = [this, route] { lanes_.erase(route); };
        lane = lanes_.try_emplace(route, loop_, options_, node, transfers_, close).first;
      }
    } catch (const Error& error) {
      return transfers_.fail(*transfer, FetchError::Kind::unreachable, error.what());
    }
    lane->second.add(transfer);
  }

  const DataPortOptions options_;
  std::atomic<std::uint64_t> last_id_{0};
  Loop loop_{"sakia-fetch"};
  const std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>(loop_);

  // Only the loop's thread uses these.
  Transfers transfers_;
  std::map<Route, Lane> lanes_;
  bool is_stopping_ = false;
};

DataFetcher::DataFetcher(DataPortOptions options)
    : impl_{std::make_unique<Impl>(std::move(options))} {}

DataFetcher::~DataFetcher() = default;

FetchId DataFetcher::fetch(RemoteBytes source, std::shared_ptr<AppStore> into,
                           std::function<void(Fetched)> done) {
  return impl_->fetch(std::move(source), std::move(into), std::move(done));
}

void DataFetcher::cancel(FetchId id) { impl_->cancel(id); }

}  // namespace sakia::impl
