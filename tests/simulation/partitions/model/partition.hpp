#pragma once

#include "actors/apps/owned_app_state.hpp"
#include "actors/requests/idempotency_keys.hpp"
#include "tests/simulation/partitions/model/writer.hpp"

namespace sakia::impl::sim::partitions {

/// An async call with an idempotency key, or with none a call that is not durable.
struct Call {
  std::string key;
};

/// What a node runs under one claim, as the app's home or as a follower: shards that admit calls,
/// each with its real `IdempotencyKeys`, and one writer. A request only takes some time.
class Partition {
 public:
  struct Seat {
    World& world;
    Host& host;
    std::size_t shards = 1;
    WriterId writer;
    Job on_fenced;
  };

  Partition(const Seat& seat, PartitionId its_id);
  Partition(const Partition&) = delete;
  virtual ~Partition() = default;

  [[nodiscard]] bool is_sure() const;
  [[nodiscard]] bool is_closed() const { return is_closed_ || host_.is_dead; }
  [[nodiscard]] bool takes_calls(std::size_t shard) const;
  [[nodiscard]] virtual OwnedAppState state() const;

  void vouch(Duration until);
  void confirm(std::function<void(bool)> done);
  void call(std::size_t shard, const Call& call, const Reply<RequestId>& reply);
  virtual void close();
  /// Closes it, and tries once more to store what it has.
  void leave(Job done);

  const PartitionId id;
  const bool is_home;
  bool is_leaving = false;

 protected:
  struct Terms {
    std::uint64_t version = 0;
    bool is_paused = false;
    bool takes_calls = false;
    Duration end = Duration::max();
  };

  /// The first shard has them at once, and passes them to the others. Then it calls `done`.
  void set_terms(const Terms& terms, const Job& done);
  [[nodiscard]] const Terms& terms() const { return shards_.front().terms; }
  /// Unless it has the request already.
  void launch(RequestId request, std::size_t shard = 0);
  /// No other node that is sure of its claim may have the same requests, or be the home too.
  void check_rivals() const;

  World& world_;
  Host& host_;
  Writer writer_;
  bool has_news_ = false;

 private:
  struct Shard {
    Terms terms;
    IdempotencyKeys keys;
    std::uint64_t serial = 0;
    Time last_arrival;  ///< Of terms.
  };

  RequestId next_id(std::size_t shard, bool is_durable);
  /// As `Followers::on_news`.
  void note_news(std::size_t shard);
  void run_plain(std::size_t shard, const Reply<RequestId>& reply);
  /// Settles the key if the store has it, or else starts a request.
  void look_up(std::size_t shard, const std::string& key);
  void settle(std::size_t shard, const std::string& key, const Answer<StoredKey>& owner);

  std::vector<Shard> shards_;
  std::set<RequestId> requests_;
  std::map<RequestId, Reply<RequestId>> plain_calls_;
  std::uint64_t unstored_calls_ = 0;
  std::uint64_t started_ = 0;
  Duration sure_until_ = Duration::min();
  bool is_news_due_ = false;
  bool is_closed_ = false;
};

inline const Refusal moved{Refusal::Kind::moved, {}};
inline const Refusal unavailable{Refusal::Kind::unavailable, {}};

}  // namespace sakia::impl::sim::partitions
