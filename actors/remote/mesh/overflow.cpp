#include "actors/remote/mesh/overflow.hpp"

#include "buckets/journal/redis/session.hpp"
#include "buckets/transfer/transfers.hpp"
#include "core/clock.hpp"
#include "core/log.hpp"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace sakia::impl {
namespace {

using overflow_limits::chunk_size;

constexpr std::string_view add_chunks_script = R"lua(
redis.call('HSET', KEYS[1], unpack(ARGV, 2))
return redis.call('PEXPIRE', KEYS[1], ARGV[1])
)lua";

constexpr Duration pause_after_failed_upkeep = std::chrono::seconds{1};

/// An empty object has one too.
std::uint64_t chunks_in(std::uint64_t size) {
  return std::max<std::uint64_t>(1, round_up(size, chunk_size) / chunk_size);
}

std::string chunk_field(OfferId id, std::uint64_t chunk) {
  return std::to_string(static_cast<std::uint64_t>(id)) + ':' + std::to_string(chunk);
}

/// A command on chunks, as it is put together.
class ChunkCommand {
 public:
  ChunkCommand(std::initializer_list<std::string_view> start) : words_{start} {}

  [[nodiscard]] bool is_full() const {
    return fields_.size() >= overflow_limits::batch_chunks || size_ >= overflow_limits::batch_size;
  }
  /// `size` is what it adds to the command or its reply.
  void add_field(std::string field, std::uint64_t size) {
    words_.emplace_back(fields_.emplace_back(std::move(field)));
    size_ += size;
  }
  void add_value(std::string_view value) { words_.push_back(value); }
  redis::Reply run(redis::Session& session) { return session.call(words_); }

 private:
  std::vector<std::string_view> words_;
  std::deque<std::string> fields_;
  std::uint64_t size_ = 0;
};

}  // namespace

class Overflow::Impl {
 public:
  explicit Impl(OverflowOptions options)
      : prefix_{options.prefix + ":overflow-v1"},
        own_key_{key_of(static_cast<std::uint64_t>(options.self))},
        expiry_{std::to_string(options.expiry / std::chrono::milliseconds{1})},
        renewal_period_{options.expiry / 6},
        session_{std::move(options.redis), prefix_} {}

  ~Impl() {
    if (!thread_.joinable()) return;
    post([this] { is_stopping_ = true; });
    thread_.join();
  }

  void post(std::function<void()> order) {
    const std::lock_guard lock{mutex_};
    orders_.push_back(std::move(order));
    if (!thread_.joinable()) thread_ = std::thread{[this] { run(); }};
    has_orders_.notify_one();
  }

  // These three come as orders.

  void put(OfferId id, Payload bytes, std::function<void(std::string)> done) {
    trash_.erase(id);
    if (held_.empty()) next_renewal_ = uptime() + renewal_period_;
    held_[id] = chunks_in(bytes.size());
    writes_.push_back({id, std::move(bytes), std::move(done)});
  }

  void erase(OfferId id) { trash_.insert(held_.extract(id)); }

  void fetch(Fetch fetch) {
    fetch.id = FetchId{++last_fetch_};
    if (auto transfer = transfers_.add(std::move(fetch))) reads_.push_back(std::move(transfer));
  }

 private:
  struct Write {
    OfferId id;
    Payload bytes;
    std::function<void(std::string)> done;
    std::uint64_t sent = 0;  ///< Chunks.
  };

  /// Within one chunk. `offset` counts from the start of the object.
  struct Piece {
    std::shared_ptr<Transfer> transfer;
    std::uint64_t offset;
    std::uint64_t size;
  };

  [[nodiscard]] std::string key_of(std::uint64_t incarnation) const {
    return prefix_ + ':' + std::to_string(incarnation);
  }

  void run() {
    ::pthread_setname_np(::pthread_self(), "sakia-overflow");
    while (true) {
      for (auto& order : await_orders()) std::exchange(order, nullptr)();
      if (is_stopping_) return;
      keep_up();
      write();
      read();
    }
  }

  std::vector<std::function<void()>> await_orders() {
    std::unique_lock lock{mutex_};
    const auto has_work = [this] {
      return !orders_.empty() || !writes_.empty() || !reads_.empty();
    };
    if (held_.empty() && trash_.empty()) {
      has_orders_.wait(lock, has_work);
    } else {
      const Duration until = trash_.empty() ? std::max(next_upkeep_, next_renewal_) : next_upkeep_;
      has_orders_.wait_for(lock, until - uptime(), has_work);
    }
    return std::exchange(orders_, {});
  }

  void keep_up() {
    if (uptime() < next_upkeep_) return;
    try {
      if (!held_.empty() && uptime() >= next_renewal_) {
        ChunkCommand{"PEXPIRE", own_key_, expiry_}.run(session_);
        next_renewal_ = uptime() + renewal_period_;
      }
      if (!trash_.empty()) empty_trash();
    } catch (const Error& error) {
      log(LogLevel::info, std::string{"overflowed objects: "} + error.what());
      next_upkeep_ = uptime() + pause_after_failed_upkeep;
    }
  }

  void empty_trash() {
    ChunkCommand command{"HDEL", own_key_};
    auto trash = trash_.begin();
    std::uint64_t left = trash->second;
    while (trash != trash_.end() && !command.is_full()) {
      command.add_field(chunk_field(trash->first, --left), 0);
      if (left == 0 && ++trash != trash_.end()) left = trash->second;
    }
    command.run(session_);
    if (trash != trash_.end()) trash->second = left;
    trash_.erase(trash_.begin(), trash);
  }

  void write() {
    ChunkCommand command{"EVAL", add_chunks_script, "1", own_key_, expiry_};
    std::deque<Write> batch;  // The command has views of their bytes, so they must not move.
    while (!writes_.empty() && !command.is_full()) {
      batch.push_back(std::move(writes_.front()));
      writes_.pop_front();
      if (!held_.contains(batch.back().id)) {
        end(batch.back(), "it is no longer needed");
        batch.pop_back();
        continue;
      }
      add_chunks(batch.back(), command);
    }
    if (batch.empty()) return;
    try {
      command.run(session_);
    } catch (const Error& error) {
      for (Write& failed : batch) end(failed, error.what());
      for (Write& failed : std::exchange(writes_, {})) end(failed, error.what());
      return;
    }
    for (Write& write : batch) {
      if (write.sent == chunks_in(write.bytes.size())) {
        end(write, "");
      } else {
        writes_.push_back(std::move(write));
      }
    }
  }

  static void add_chunks(Write& write, ChunkCommand& command) {
    const std::string_view bytes = write.bytes.bytes();
    for (; write.sent < chunks_in(bytes.size()) && !command.is_full(); ++write.sent) {
      const std::string_view chunk = bytes.substr(write.sent * chunk_size, chunk_size);
      command.add_field(chunk_field(write.id, write.sent), chunk.size());
      command.add_value(chunk);
    }
  }

  void end(Write& write, const std::string& error) {
    if (!error.empty()) erase(write.id);
    write.bytes = {};
    write.done(error);
  }

  /// From the first owner that is waited for.
  void read() {
    if (reads_.empty()) return;
    const std::uint64_t owner = reads_.front()->source.node.id.incarnation;
    const std::string key = key_of(owner);
    ChunkCommand command{"HMGET", key};
    std::vector<Piece> pieces;
    while (!reads_.empty() && !command.is_full() &&
           reads_.front()->source.node.id.incarnation == owner) {
      const std::shared_ptr<Transfer> transfer = std::move(reads_.front());
      reads_.pop_front();
      ask(transfer, command, pieces);
    }
    try {
      const redis::Reply reply = command.run(session_);
      if (reply->elements != pieces.size()) session_.fail("it does not answer as Redis does");
      for (std::size_t i = 0; i < pieces.size(); ++i) take(pieces[i], *reply->element[i]);
    } catch (const Error& error) {
      for (const Piece& piece : pieces) reads_.push_back(piece.transfer);
      for (const auto& transfer : std::exchange(reads_, {})) {
        transfers_.fail(*transfer, FetchError::Kind::unreachable, error.what());
      }
      return;
    }
    if (!pieces.back().transfer->has_ended()) reads_.push_back(pieces.back().transfer);
  }

  static void ask(const std::shared_ptr<Transfer>& transfer, ChunkCommand& command,
                  std::vector<Piece>& pieces) {
    const RemoteBytes& source = transfer->source;
    do {
      // An empty range at the object's end has no chunk of its own.
      const std::uint64_t offset = source.size == 0 ? 0 : source.offset + transfer->asked;
      const std::uint64_t size =
          std::min(source.size - transfer->asked, chunk_size - offset % chunk_size);
      // The whole chunk comes, and only its owner knows how large that is.
      command.add_field(chunk_field(source.offer, offset / chunk_size), chunk_size);
      pieces.push_back({transfer, offset, size});
      transfer->asked += size;
    } while (transfer->asked < source.size && !command.is_full());
  }

  void take(const Piece& piece, const redisReply& chunk) {
    Transfer& transfer = *piece.transfer;
    if (transfer.has_ended()) return;
    if (chunk.type != REDIS_REPLY_STRING) {
      return transfers_.fail(transfer, FetchError::Kind::gone, "it does not have those bytes");
    }
    const std::uint64_t start = piece.offset % chunk_size;
    if (start + piece.size > chunk.len) {
      return transfers_.fail(transfer, FetchError::Kind::out_of_range,
                             "the object ends before that range does");
    }
    if (piece.size > 0) std::memcpy(transfer.place_of(piece.offset), chunk.str + start, piece.size);
    if ((transfer.received += piece.size) == transfer.source.size) transfers_.complete(transfer);
  }

  const std::string prefix_;
  const std::string own_key_;
  const std::string expiry_;  ///< In milliseconds.
  const Duration renewal_period_;

  std::mutex mutex_;
  std::condition_variable has_orders_;
  std::vector<std::function<void()>> orders_;  ///< Under `mutex_`.

  // The thread's own.
  redis::Session session_;
  std::map<OfferId, std::uint64_t> held_;   ///< With their counts of chunks.
  std::map<OfferId, std::uint64_t> trash_;  ///< With the counts of chunks still to erase.
  std::deque<Write> writes_;
  Transfers transfers_;
  std::deque<std::shared_ptr<Transfer>> reads_;
  std::uint64_t last_fetch_ = 0;
  Duration next_renewal_{};
  Duration next_upkeep_{};  ///< Neither renewing nor erasing comes before.
  bool is_stopping_ = false;

  std::thread thread_;
};

Overflow::Overflow(OverflowOptions options) : impl_{std::make_unique<Impl>(std::move(options))} {}

Overflow::~Overflow() = default;

void Overflow::put(OfferId id, Payload bytes, std::function<void(std::string)> done) {
  impl_->post([impl = impl_.get(), id, bytes = std::move(bytes), done = std::move(done)]() mutable {
    impl->put(id, std::move(bytes), std::move(done));
  });
}

void Overflow::erase(OfferId id) {
  impl_->post([impl = impl_.get(), id] { impl->erase(id); });
}

void Overflow::fetch(NodeId owner, OfferId id, std::uint64_t offset, std::uint64_t size,
                     std::shared_ptr<AppStore> into, std::function<void(Fetched)> done) {
  const Peer node{{"", static_cast<std::uint64_t>(owner)}, {}};
  Fetch fetch{{}, {node, id, offset, size}, std::move(into), std::move(done)};
  impl_->post(
      [impl = impl_.get(), fetch = std::move(fetch)]() mutable { impl->fetch(std::move(fetch)); });
}

}  // namespace sakia::impl
