#pragma once

#include "actors/connectors/partition_holds.hpp"
#include "actors/connectors/source_step.hpp"
#include "buckets/store/store.hpp"

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

namespace sakia::impl {

/// Turns what a source sends and reports into steps. It is for the source's thread, but for
/// `status`.
class SourceCollector final : public SourceOutput {
 public:
  static constexpr std::size_t partition_name_size = 512;
  static constexpr std::size_t position_size = 8192;
  static constexpr std::size_t most_partitions = 20'000;

  struct Setup {
    SourceRead read;  ///< What all its steps have in common.
    Duration idle{};
    std::shared_ptr<AppStore> store;
    SourcePositions positions;
    std::function<void(SourceStep)> on_step;
  };

  explicit SourceCollector(Setup setup);
  SourceCollector(const SourceCollector&) = delete;
  ~SourceCollector() = default;

  void report(const std::string& partition, const PartitionStatus& status) override;
  void remove(const std::string& partition) override;
  void send(const std::string& partition, std::span<const SourceRecord> records,
            std::string position) override;
  std::span<char> reserve(std::size_t size) override;
  void send_lines(const std::string& partition, const SourceRecord& lines,
                  std::string position) override;

  /// After a call of the source. Only one that asked for records can show that it has none.
  void end_call(bool has_asked, bool is_last = false);
  void restart_silence();
  /// How long the source may wait, as far as the partitions' holds go.
  [[nodiscard]] Duration time_to_wait() const;
  [[nodiscard]] bool is_at_end() const;
  /// After all that has been sent.
  [[nodiscard]] const SourcePositions& positions() const { return setup_.positions; }

  /// Any thread may call it.
  [[nodiscard]] SourceStatus status(std::size_t most_listed) const;

 private:
  /// Throws `Fatal` for what passes a limit.
  void check(const std::string& partition, std::string_view position) const;
  void move(const std::string& partition, std::optional<std::string> position);
  /// Gives it an empty position if it has none, so that the next run knows that it may hold.
  void make_known(const std::string& partition);
  void add_input(SourceStep& step, const SourceRecord& record, Payload payload) const;
  void send_batch(SourceStep step, const std::string& partition, std::string position);
  /// Hands over the changes of holds and positions, if there are any.
  void send_changes(bool is_start = false);

  Setup setup_;
  std::optional<Lease> reserved_;
  PositionChanges moved_;
  std::optional<Duration> unheard_since_ = uptime();  ///< Until it has started a request.

  mutable std::mutex mutex_;  ///< Guards changes of what follows, and other threads' reads.
  PartitionHolds holds_{setup_.idle};
  std::map<std::string, PartitionStatus> partitions_;
};

}  // namespace sakia::impl
