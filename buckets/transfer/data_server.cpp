#include "buckets/transfer/data_server.hpp"

#include <sakia/error.hpp>
#include "buckets/store/segment.hpp"
#include "core/log.hpp"
#include "net/acceptor.hpp"
#include "net/loop.hpp"
#include "net/peer/peer_socket.hpp"
#include "net/run_on.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <list>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>

namespace sakia::impl {
namespace {

constexpr std::size_t least_offers_to_sweep = 1024;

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
      : options_{std::move(options)}, listener_{options_.security.listen(address)} {
    check_node_name(options_.self.name);
    run_on(loop_, [this] {
      acceptor_.emplace(
          loop_, std::move(listener_.socket), "the data port: ",
          Acceptor::Calls{[this] { return connections_.size() < data_limits::connections; },
                          [this](Fd socket) { add(std::move(socket)); }});
    });
  }

  ~Impl() {
    run_on(loop_, [this] {
      acceptor_.reset();
      connections_.clear();
    });
  }

  [[nodiscard]] const Address& address() const { return listener_.address; }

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
  /// A fetching node's. It has one reply under way at most, and reads no more meanwhile.
  struct Connection final : TcpStream::Owner {
    Connection(Impl& server, Fd accepted)
        : server{server},
          socket{server.loop_, *this, server.options_.security,
                 Greeting{PortKind::data, data_port_version, server.options_.self},
                 std::move(accepted)} {}

    void take_turn() override { server.take_turn(*this); }

    Impl& server;
    std::list<Connection>::iterator place;
    PeerSocket socket;
    Duration deadline = uptime() + server.options_.patience;
    bool is_idle = false;
    std::array<char, 64 * ReadFrame::encoded_size> buffer;
    std::string reads;  ///< Received, and not yet answered.
    std::string header;
    Payload payload;
    std::string_view body;  ///< Of `payload`.
    std::size_t body_sent = 0;
  };

  void add(Fd socket) {
    Connection& connection = connections_.emplace_front(*this, std::move(socket));
    connection.place = connections_.begin();
  }

  void take_turn(Connection& connection) {
    // From before the look at the socket, or a stall of this node would count against its peer.
    const Duration time = uptime();
    try {
      if (advance(connection)) return connection.socket.ask_for_turn();
      if (time < connection.deadline) return connection.socket.ask_for_turn_by(connection.deadline);
    } catch (const Error& error) {
      log(LogLevel::debug, std::string{"the data port dropped a connection: "} + error.what());
    }
    connections_.erase(connection.place);
  }

  /// Sends one reply at most. Returns whether it could go on at once.
  bool advance(Connection& connection) {
    if (!connection.socket.greet() || !finish_reply(connection)) return false;
    const bool was_idle = std::exchange(connection.is_idle, !start_reply(connection));
    if (connection.is_idle) {
      if (!was_idle) connection.deadline = uptime() + 2 * data_limits::idle_time;
      return false;
    }
    connection.deadline = uptime() + options_.patience;
    return finish_reply(connection);
  }

  bool start_reply(Connection& connection) {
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

  bool finish_reply(Connection& connection) {
    while (!connection.header.empty() || connection.body_sent < connection.body.size()) {
      const std::size_t size =
          connection.socket.write(connection.header, connection.body.substr(connection.body_sent));
      if (size == 0) return false;
      const std::size_t of_header = std::min(size, connection.header.size());
      connection.header.erase(0, of_header);
      connection.body_sent += size - of_header;
      connection.deadline = uptime() + options_.patience;
    }
    forget_if_on_disk(connection.payload, connection.body);
    connection.body = {};
    connection.body_sent = 0;
    connection.payload = {};
    return !connection.socket.has_unsent();
  }

  const DataPortOptions options_;
  Listener listener_;
  Loop loop_{"sakia-offers"};

  std::mutex mutex_;
  std::unordered_map<OfferId, std::weak_ptr<const Block>> offers_;  ///< Under `mutex_`.
  std::size_t next_sweep_ = 0;  ///< At that size of `offers_`. Under `mutex_`.

  // Only the loop's thread uses these.
  std::optional<Acceptor> acceptor_;
  std::list<Connection> connections_;
};

DataServer::DataServer(DataPortOptions options, const Address& address)
    : impl_{std::make_unique<Impl>(std::move(options), address)} {}

DataServer::~DataServer() = default;

const Address& DataServer::address() const { return impl_->address(); }

void DataServer::offer(OfferId id, const std::shared_ptr<const Block>& block) {
  impl_->offer(id, block);
}

void DataServer::withdraw(OfferId id) { impl_->withdraw(id); }

}  // namespace sakia::impl
