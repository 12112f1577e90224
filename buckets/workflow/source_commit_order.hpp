#pragma once

#include "buckets/work.hpp"

#include <deque>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// On a server, a source's batch is in no store until it has an effect. Before its position can be
/// stored with that effect, each older batch that has had none must be stored with all its bytes.
/// To make that rare, a batch's first effect waits here a little for the older batches. Nothing but
/// speed depends on it.
class SourceCommitOrder {
 public:
  static constexpr Duration longest_wait = std::chrono::milliseconds{100};

  /// `plan` must outlive it.
  explicit SourceCommitOrder(const Plan& plan) : plan_{plan} {}

  /// A new batch.
  void add(RequestId request, std::string source);
  /// It has ended.
  void remove(RequestId request);
  /// It gets a checkpoint, so the older batches of its source are stored as well.
  void on_storing(RequestId request);

  /// Returns true if it keeps the commit.
  bool hold(event::Committed& committed, Time now);
  /// A commit that it has kept, and that is to be applied now.
  std::optional<event::Committed> take(Time now);
  [[nodiscard]] Time next_timer() const;

 private:
  struct Batch {
    RequestId request;
    std::string source;
    std::vector<event::Committed> held{};
    Time until = never;
  };
  using Place = std::deque<Batch>::iterator;

  [[nodiscard]] bool may_wait(const event::Committed& committed) const;
  [[nodiscard]] bool is_oldest(const Place& batch);

  const Plan& plan_;
  std::deque<Batch> batches_;  ///< Those that are in no store, oldest first.
  std::deque<event::Committed> ready_;
};

}  // namespace sakia::impl
