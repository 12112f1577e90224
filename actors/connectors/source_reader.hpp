#pragma once

#include "actors/app_handle.hpp"
#include "actors/connectors/node_connector_context.hpp"
#include "actors/connectors/source_collector.hpp"

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace sakia::impl {

/// Runs one source on a thread of its own, for as long as few of its batches are in flight. Any
/// thread may call it.
class SourceReader {
 public:
  static constexpr std::size_t most_requests = 256;
  /// Of the batches in flight: 4 MiB for each core, from 16 MiB to 256 MiB.
  static std::uint64_t most_size();

  struct Setup {
    AppHandle app;
    std::size_t index = 0;  ///< In the plan's sources.
    bool is_bounded = false;
    bool tries_again = false;  ///< After an error. Otherwise that ends it.
    SourcePositions positions{};
    /// Called on its thread when it has steps, has caught up, or has ended.
    std::function<void()> on_news;
  };

  /// Throws `Error` if it gets no thread.
  SourceReader(Setup setup, const NodeOptions& node);
  SourceReader(const SourceReader&) = delete;
  ~SourceReader() { join(); }

  /// They count as in flight until the next `set_load`.
  std::vector<SourceStep> take_steps();
  /// Of the steps that have been taken.
  void set_load(SourceLoad load, bool must_wait);
  void on_stored(const SourcePositions& positions);

  /// Has it read what there is now, and then wait. A new round starts over, and 0 lets it go on.
  void catch_up(std::uint64_t round);
  /// Whether it has done so in that round, and its steps have been taken.
  [[nodiscard]] bool has_caught_up(std::uint64_t round) const;

  /// It does not wait. Steps that have not been taken are dropped.
  void stop();
  void join();
  /// Whether its thread has ended, and its steps have been taken.
  [[nodiscard]] bool has_ended() const;
  [[nodiscard]] SourceStatus status(std::size_t most_listed) const;

 private:
  struct Turn {
    enum class Kind { read, refresh, stop };

    Kind kind = Kind::read;
    std::uint64_t round = 0;
    SourcePositions stored{};
  };

  void run();
  /// Opens the source, and reads until it ends or is stopped. Throws what the source throws.
  void read_source();
  Turn await_turn();
  void end_read(std::uint64_t round);
  /// Returns false if it is not to try again.
  bool rest_after(const std::string& error, bool is_fatal);
  void add_step(SourceStep step);
  [[nodiscard]] bool may_read() const;
  /// With `mutex_` held.
  void interrupt();

  const Setup setup_;
  const SourcePlan& plan_ = setup_.app.plan->sources[setup_.index];
  const NodeConnectorContext context_;
  SourceCollector collector_;
  Duration pause_{};  ///< After the last error. It is only for the thread.

  mutable std::mutex mutex_;  ///< Guards what follows.
  std::condition_variable changed_;
  StreamSource* source_ = nullptr;
  std::vector<SourceStep> steps_;
  SourceLoad queued_;
  SourceLoad taken_;
  bool must_wait_ = false;
  SourcePositions stored_;
  std::uint64_t round_ = 0;
  std::uint64_t caught_up_round_ = 0;
  bool is_stopping_ = false;
  bool has_ended_ = false;
  std::string unit_;
  std::string error_;

  std::thread thread_;
};

}  // namespace sakia::impl
