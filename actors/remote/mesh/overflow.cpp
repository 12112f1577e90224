#include "actors/remote/mesh/overflow.hpp"

#include "buckets/journal/postgres/overflow_table.hpp"
#include "buckets/transfer/transfers.hpp"
#include "core/clock.hpp"
#include "core/log.hpp"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

namespace sakia::impl {
namespace {

using overflow_limits::chunk_size;

constexpr Duration pause_after_failed_upkeep = std::chrono::seconds{1};
/// A node that stops waits for its sweep.
constexpr Duration sweep_patience = std::chrono::seconds{2};
/// What erasing a chunk counts towards a full round trip.
constexpr std::uint64_t erasing_cost = chunk_size / 16;

/// An empty object has one too.
std::uint64_t chunks_in(std::uint64_t size) {
  return std::max<std::uint64_t>(1, round_up(size, chunk_size) / chunk_size);
}

/// The chunks of one round trip, as they are put together.
class ChunkList {
 public:
  [[nodiscard]] bool is_full() const {
    return chunks_.size() >= overflow_limits::batch_chunks || size_ >= overflow_limits::batch_size;
  }
  /// `size` is what it adds to the request or its answer.
  void add(OfferId id, std::uint64_t number, std::uint64_t size, std::string_view bytes = {}) {
    chunks_.push_back({static_cast<std::uint64_t>(id), number, bytes});
    size_ += size;
  }
  [[nodiscard]] std::span<const OverflowTable::Chunk> all() const { return chunks_; }

 private:
  std::vector<OverflowTable::Chunk> chunks_;
  std::uint64_t size_ = 0;
};

}  // namespace

class Overflow::Impl {
 public:
  explicit Impl(OverflowOptions options)
      : options_{std::move(options)},
        self_{static_cast<std::uint64_t>(options_.self)},
        renewal_period_{options_.expiry / 6},
        table_{options_.postgres, options_.cluster} {
    if (!options_.sweeps) return;
    post([this] { next_sweep_ = uptime() + options_.expiry; });
  }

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

  void run() {
    ::pthread_setname_np(::pthread_self(), "sakia-overflow");
    while (true) {
      for (auto& order : await_orders()) std::exchange(order, nullptr)();
      if (is_stopping_) return;
      keep_up();
      sweep();
      write();
      read();
    }
  }

  std::vector<std::function<void()>> await_orders() {
    std::unique_lock lock{mutex_};
    const auto has_work = [this] {
      return !orders_.empty() || !writes_.empty() || !reads_.empty();
    };
    Duration until = next_sweep_;
    if (!held_.empty()) until = std::min(until, std::max(next_upkeep_, next_renewal_));
    if (!trash_.empty()) until = std::min(until, next_upkeep_);
    if (until == Duration::max()) {
      has_orders_.wait(lock, has_work);
    } else {
      has_orders_.wait_for(lock, until - uptime(), has_work);
    }
    return std::exchange(orders_, {});
  }

  void keep_up() {
    if (uptime() < next_upkeep_) return;
    try {
      if (!held_.empty() && uptime() >= next_renewal_) {
        table_.put(self_, {}, options_.expiry);
        next_renewal_ = uptime() + renewal_period_;
      }
      if (!trash_.empty()) empty_trash();
    } catch (const Error& error) {
      log(LogLevel::info, std::string{"overflowed objects: "} + error.what());
      next_upkeep_ = uptime() + pause_after_failed_upkeep;
    }
  }

  /// On a connection that lasts only as long, since most nodes never need another.
  void sweep() {
    if (uptime() < next_sweep_) return;
    try {
      if (!sweeping_) {
        PostgresSettings hasty = options_.postgres;
        hasty.patience = std::min(hasty.patience, sweep_patience);
        sweeping_.emplace(std::move(hasty), options_.cluster);
      }
      if (sweeping_->sweep()) return;
    } catch (const Error& error) {
      log(LogLevel::debug, std::string{"cannot erase expired overflow: "} + error.what());
    }
    sweeping_.reset();
    next_sweep_ = uptime() + options_.expiry;
  }

  void empty_trash() {
    ChunkList chunks;
    auto trash = trash_.begin();
    std::uint64_t left = trash->second;
    while (trash != trash_.end() && !chunks.is_full()) {
      chunks.add(trash->first, --left, erasing_cost);
      if (left == 0 && ++trash != trash_.end()) left = trash->second;
    }
    table_.erase(self_, chunks.all());
    if (trash != trash_.end()) trash->second = left;
    trash_.erase(trash_.begin(), trash);
  }

  void write() {
    ChunkList chunks;
    std::deque<Write> batch;  // `chunks` has views of their bytes, so they must not move.
    while (!writes_.empty() && !chunks.is_full()) {
      batch.push_back(std::move(writes_.front()));
      writes_.pop_front();
      if (!held_.contains(batch.back().id)) {
        end(batch.back(), "it is no longer needed");
        batch.pop_back();
        continue;
      }
      add_chunks(batch.back(), chunks);
    }
    if (batch.empty()) return;
    try {
      table_.put(self_, chunks.all(), options_.expiry);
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

  static void add_chunks(Write& write, ChunkList& chunks) {
    const std::string_view bytes = write.bytes.bytes();
    for (; write.sent < chunks_in(bytes.size()) && !chunks.is_full(); ++write.sent) {
      const std::string_view chunk = bytes.substr(write.sent * chunk_size, chunk_size);
      chunks.add(write.id, write.sent, chunk.size(), chunk);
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
    ChunkList chunks;
    std::vector<Piece> pieces;
    while (!reads_.empty() && !chunks.is_full() &&
           reads_.front()->source.node.id.incarnation == owner) {
      const std::shared_ptr<Transfer> transfer = std::move(reads_.front());
      reads_.pop_front();
      ask(transfer, chunks, pieces);
    }
    try {
      table_.read(owner, chunks.all(),
                  [&](std::size_t i, auto chunk) { take(pieces.at(i), chunk); });
    } catch (const Error& error) {
      for (const Piece& piece : pieces) reads_.push_back(piece.transfer);
      for (const auto& transfer : std::exchange(reads_, {})) {
        transfers_.fail(*transfer, FetchError::Kind::unreachable, error.what());
      }
      return;
    }
    if (!pieces.back().transfer->has_ended()) reads_.push_back(pieces.back().transfer);
  }

  static void ask(const std::shared_ptr<Transfer>& transfer, ChunkList& chunks,
                  std::vector<Piece>& pieces) {
    const RemoteBytes& source = transfer->source;
    do {
      // An empty range at the object's end has no chunk of its own.
      const std::uint64_t offset = source.size == 0 ? 0 : source.offset + transfer->asked;
      const std::uint64_t size =
          std::min(source.size - transfer->asked, chunk_size - offset % chunk_size);
      // The whole chunk comes, and only its owner knows how large that is.
      chunks.add(source.offer, offset / chunk_size, chunk_size);
      pieces.push_back({transfer, offset, size});
      transfer->asked += size;
    } while (transfer->asked < source.size && !chunks.is_full());
  }

  void take(const Piece& piece, std::optional<std::string_view> chunk) {
    Transfer& transfer = *piece.transfer;
    if (transfer.has_ended()) return;
    if (!chunk) {
      return transfers_.fail(transfer, FetchError::Kind::gone, "it does not have those bytes");
    }
    const std::uint64_t start = piece.offset % chunk_size;
    if (start + piece.size > chunk->size()) {
      return transfers_.fail(transfer, FetchError::Kind::out_of_range,
                             "the object ends before that range does");
    }
    if (piece.size > 0) chunk->copy(transfer.place_of(piece.offset), piece.size, start);
    if ((transfer.received += piece.size) == transfer.source.size) transfers_.complete(transfer);
  }

  const OverflowOptions options_;
  const std::uint64_t self_;
  const Duration renewal_period_;

  std::mutex mutex_;
  std::condition_variable has_orders_;
  std::vector<std::function<void()>> orders_;  ///< Under `mutex_`.

  // The thread's own.
  OverflowTable table_;
  std::optional<OverflowTable> sweeping_;
  std::map<OfferId, std::uint64_t> held_;   ///< With their counts of chunks.
  std::map<OfferId, std::uint64_t> trash_;  ///< With the counts of chunks still to erase.
  std::deque<Write> writes_;
  Transfers transfers_;
  std::deque<std::shared_ptr<Transfer>> reads_;
  std::uint64_t last_fetch_ = 0;
  Duration next_renewal_{};
  Duration next_upkeep_{};  ///< Neither renewing nor erasing comes before.
  Duration next_sweep_ = Duration::max();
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
