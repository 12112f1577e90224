#include "buckets/transfer/data_server.hpp"

#include <sakia/error.hpp>
#include "buckets/store/segment.hpp"
#include "core/log.hpp"
#include "core/threads.hpp"
#include "net/peer/peer_socket.hpp"
#include "net/peer/poller.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <unordered_map>

namespace sakia::impl {
namespace {

constexpr Duration pause_before_accepting_again = std::chrono::milliseconds{100};
constexpr std::size_t least_offers_to_sweep = 1024;

/// A fetching node's connection. It has one reply under way at most, and reads no more meanwhile.
struct Fetching {
  Fetching(const PeerSecurity& security, Greeting own, Fd accepted)
      : socket{security, std::move(own), std::move(accepted)} {}

  PeerSocket socket;
  Duration deadline{};
  std::array<char, 64 * ReadFrame::encoded_size> buffer;
  std::string reads;  ///< Received, and not yet answered.
  std::string header;
  Payload payload;
  std::string_view body;  ///< Of `payload`.
  std::size_t body_sent = 0;
};

/// Keeps bytes that live on disk out of this process's memory.
void forget_if_on_disk(const Payload& payload, std::string_view part) {
  if (!payload.block() || part.empty()) return;
  const Segment& segment = *payload.block()->segment();
  if (segment.kind() == SegmentKind::memory) return;
  segment.mapping().forget(part.data() - segment.mapping().data(), part.size());
}

}  // namespace

class DataServer::Impl {
 public:
  Impl(DataPortOptions options, const Address& address)
      : options_{std::move(options)},
        listener_{options_.security.listen(address)},
        listener_tag_{poller_.watch(listener_.socket.get())} {
    check_node_name(options_.self.name);
    thread_ = start_thread([this] { run(); });
  }

  ~Impl() {
    is_stopping_ = true;
    poller_.wake();
    thread_.join();
  }

  [[nodiscard]] const Address& address() const { return listener_.address; }
  [[nodiscard]] std::uint64_t bytes_sent() const { return bytes_sent_; }

  void offer(OfferId id, const std::shared_ptr<const Block>& block) {
    const std::lock_guard lock{mutex_};
    if (offers_.size() >= next_sweep_) {
      std::erase_if(offers_, [](const auto& entry) { return entry.second.expired(); });
      next_sweep_ = std::max(2 * offers_.size(), least_offers_to_sweep);
    }
    offers_.insert_or_assign(id, block);
  }

  void withdraw(OfferId id) {
    const std::lock_guard lock{mutex_};
    offers_.erase(id);
  }

 private:
  void run() {
    ::pthread_setname_np(::pthread_self(), "sakia-offers");
    while (!is_stopping_) {
      // From before the look at the sockets, or a stall of this node would count against its peers.
      const Duration time = uptime();
      for (const epoll_event& event : poller_.wait(due_.empty() ? next_check_ : Duration{})) {
        if (event.data.u64 == listener_tag_) accept();
        const auto found = connections_.find(event.data.u64);
        if (found == connections_.end()) continue;
        found->second->socket.on_events(event.events);
        due_.insert(found->first);
      }
      for (auto tag = due_.begin(); tag != due_.end();) {
        tag = take_turn(*tag) ? std::next(tag) : due_.erase(tag);
      }
      if (time >= next_check_) check(time);
    }
  }

  void accept() {
    try {
      while (connections_.size() < data_limits::connections) {
        Fd socket = accept_peer(listener_);
        has_callers_waiting_ = static_cast<bool>(socket);
        if (!socket) return;
        auto connection = std::make_unique<Fetching>(
            options_.security, Greeting{PortKind::data, data_port_version, options_.self},
            std::move(socket));
        allow(*connection, options_.patience);
        const Poller::Tag tag = poller_.watch(connection->socket.fd());
        connections_.emplace(tag, std::move(connection));
      }
    } catch (const Error& error) {
      log(LogLevel::info, std::string{"the data port: "} + error.what());
    }
    has_callers_waiting_ = true;
    next_check_ = std::min(next_check_, uptime() + pause_before_accepting_again);
  }

  void allow(Fetching& connection, Duration time) {
    connection.deadline = uptime() + time;
    next_check_ = std::min(next_check_, connection.deadline);
  }

  void check(Duration time) {
    next_check_ = Duration::max();
    std::erase_if(connections_, [&](const auto& entry) {
      if (time < entry.second->deadline) {
        next_check_ = std::min(next_check_, entry.second->deadline);
        return false;
      }
      due_.erase(entry.first);
      return true;
    });
    if (has_callers_waiting_) accept();
  }

  /// Returns whether it could go on at once.
  bool take_turn(Poller::Tag tag) {
    Fetching& connection = *connections_.at(tag);
    try {
      if (!connection.socket.greet() || !finish_reply(connection)) return false;
      if (!start_reply(connection)) {
        allow(connection, 2 * data_limits::idle_time);
        return false;
      }
      allow(connection, options_.patience);
      return finish_reply(connection);
    } catch (const Error& error) {
      log(LogLevel::debug, std::string{"the data port dropped a connection: "} + error.what());
      connections_.erase(tag);
      return false;
    }
  }

  bool start_reply(Fetching& connection) {
    while (connection.reads.size() < ReadFrame::encoded_size) {
      const std::size_t size = connection.socket.read(connection.buffer);
      if (size == 0) return false;
      connection.reads.append(connection.buffer.data(), size);
    }
    const ReadFrame read =
        parse_read(std::string_view{connection.reads}.substr(0, ReadFrame::encoded_size));
    connection.reads.erase(0, ReadFrame::encoded_size);
    const ReplyStatus status = look_up(read, connection.payload);
    connection.body = connection.payload.bytes();
    bytes_sent_ += connection.body.size();
    connection.header = encode(reply_to(read, status, connection.body));
    return true;
  }

  /// Sets `payload` to the bytes of the read, if they are there.
  ReplyStatus look_up(const ReadFrame& read, Payload& payload) {
    std::unique_lock lock{mutex_};
    const auto found = offers_.find(read.offer);
    std::shared_ptr<const Block> block = found == offers_.end() ? nullptr : found->second.lock();
    lock.unlock();
    if (!block) return ReplyStatus::gone;
    const Extent whole = block->extent();
    if (read.offset + read.size > whole.size) return ReplyStatus::out_of_range;
    payload = {std::move(block), whole.offset + read.offset, read.size};
    return ReplyStatus::bytes;
  }

  bool finish_reply(Fetching& connection) {
    while (!connection.header.empty() || connection.body_sent < connection.body.size()) {
      const std::size_t size =
          connection.socket.write(connection.header, connection.body.substr(connection.body_sent));
      if (size == 0) return false;
      const std::size_t of_header = std::min(size, connection.header.size());
      connection.header.erase(0, of_header);
      connection.body_sent += size - of_header;
      allow(connection, options_.patience);
    }
    forget_if_on_disk(connection.payload, connection.body);
    connection.body = {};
    connection.body_sent = 0;
    connection.payload = {};
    return connection.socket.flush();
  }

  const DataPortOptions options_;
  const Listener listener_;
  Poller poller_;
  const Poller::Tag listener_tag_;

  std::mutex mutex_;
  std::unordered_map<OfferId, std::weak_ptr<const Block>> offers_;  ///< Under `mutex_`.
  std::size_t next_sweep_ = 0;  ///< At that size of `offers_`. Under `mutex_`.
  std::atomic<std::uint64_t> bytes_sent_{0};
  std::atomic<bool> is_stopping_{false};

  // The thread's own.
  std::map<Poller::Tag, std::unique_ptr<Fetching>> connections_;
  std::set<Poller::Tag> due_;
  bool has_callers_waiting_ = false;
  Duration next_check_ = Duration::max();

  std::thread thread_;
};

DataServer::DataServer(DataPortOptions options, const Address& address)
    : impl_{std::make_unique<Impl>(std::move(options), address)} {}

DataServer::~DataServer() = default;

const Address& DataServer::address() const { return impl_->address(); }

void DataServer::offer(OfferId id, const std::shared_ptr<const Block>& block) {
  impl_->offer(id, block);
}

void DataServer::withdraw(OfferId id) { impl_->withdraw(id); }

std::uint64_t DataServer::bytes_sent() const { return impl_->bytes_sent(); }

}  // namespace sakia::impl
