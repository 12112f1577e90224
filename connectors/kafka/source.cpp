#include "connectors/kafka/source.hpp"

#include "connectors/kafka/client.hpp"
#include "connectors/kafka/partition.hpp"
#include "core/clock.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

#include <fmt/format.h>

#include <charconv>
#include <set>
#include <span>
#include <utility>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// Of one call of `read`.
constexpr std::size_t most_messages = 8192;
constexpr std::size_t most_message_bytes = limits::mib;
constexpr Duration discovery_pause = 2s;
constexpr Duration fetch_error_pause = 1s;
/// For one question to a broker, during which nothing is read.
constexpr int question_wait = 2000;

using KafkaMessage = KafkaOwner<rd_kafka_message_t, rd_kafka_message_destroy>;

std::int64_t parse_offset(std::string_view position) {
  std::int64_t offset = -1;
  if (take_until(position, ' ') == "1") std::from_chars(position.begin(), position.end(), offset);
  if (offset < 0) throw Fatal{"its stored position needs a newer Sakia"};
  return offset;
}

SourceRecord record_of(const rd_kafka_message_t& message) {
  SourceRecord record{.offset = static_cast<std::uint64_t>(message.offset)};
  if (message.payload != nullptr) record.bytes = {static_cast<char*>(message.payload), message.len};
  if (message.key != nullptr) record.key = {static_cast<char*>(message.key), message.key_len};
  const std::chrono::milliseconds time{rd_kafka_message_timestamp(&message, nullptr)};
  if (time >= 0ms && time < std::chrono::floor<std::chrono::milliseconds>(Duration::max())) {
    record.event_time = Time{time};
  }
  return record;
}

/// It reads every partition itself, from Sakia's positions, and so is in no consumer group.
class KafkaSource final : public StreamSource {
 public:
  KafkaSource(KafkaSettings settings, const ConnectorContext& context)
      : settings_{std::move(settings)},
        context_{context},
        client_{RD_KAFKA_CONSUMER,
                settings_,
                context,
                {{"isolation.level", "read_committed"},
                 {"auto.offset.reset", "error"},
                 {"enable.auto.commit", "false"},
                 {"auto.commit.enable", "false"},
                 {"enable.auto.offset.store", "false"},
                 {"enable.partition.eof", "true"},
                 {"check.crcs", "true"},
                 {"fetch.wait.max.ms", "100"},
                 {"fetch.error.backoff.ms", "100"},
                 {"fetch.max.bytes", "16777216"},
                 {"queued.min.messages", "250000"},
                 {"queued.max.messages.kbytes", "65536"}}},
        queue_{rd_kafka_queue_new(client_.handle())} {}
  KafkaSource(const KafkaSource&) = delete;
  ~KafkaSource() override {
    for (auto& [number, partition] : partitions_) stop_fetching(number);
  }

  void start(const SourcePositions& positions) override {
    stored_ = positions;
    std::erase_if(stored_, [](const auto& one) { return one.second.empty(); });
    const std::string prefix = name_of("");
    starts_at_end_ = settings_.starts_at_end && std::ranges::none_of(stored_, [&](const auto& one) {
                       return one.first.starts_with(prefix);
                     });
  }

  bool read(SourceOutput& output, Duration wait) override {
    if (uptime() >= discover_at_) discover(output);
    if (partitions_.empty()) {
      take_messages(output, std::min<Duration>(wait, 100ms));
      return true;
    }
    take_messages(output, std::min<Duration>(wait, fetch_error_pause));
    report_changes(output);
    return !context_.is_bounded() || !std::ranges::all_of(partitions_, [](const auto& entry) {
      return entry.second.is_finished();
    });
  }

  /// librdkafka fetches nothing while its queue is full, and so learns of no new messages.
  void refresh(SourceOutput& output) override {
    if (partitions_.empty()) return;
    client_.poll();
    std::vector<std::int32_t> numbers;
    for (const auto& [number, partition] : partitions_) numbers.push_back(number);
    Offsets ends;
    const bool is_known = !list_offsets(numbers, RD_KAFKA_OFFSET_END, ends);
    for (auto& [number, partition] : partitions_) {
      if (is_known) partition.end = std::max(partition.end, ends.at(number));
      changed_.insert(number);
    }
    report_changes(output);
  }

  void wake() override { rd_kafka_queue_yield(queue_.get()); }
  [[nodiscard]] std::string unit() const override { return "messages"; }

 private:
  using Offsets = std::map<std::int32_t, std::int64_t>;

  [[nodiscard]] std::string name_of(const std::string& number) const {
    return settings_.topic + "/" + number;
  }

  /// `which` is `RD_KAFKA_OFFSET_BEGINNING` or `RD_KAFKA_OFFSET_END`.
  KafkaFailure list_offsets(std::span<const std::int32_t> numbers, std::int64_t which,
                            Offsets& into) const {
    const KafkaPartitionList list{rd_kafka_topic_partition_list_new(0)};
    for (const std::int32_t number : numbers) {
      rd_kafka_topic_partition_list_add(list.get(), settings_.topic.c_str(), number)->offset =
          which;
    }
    const auto code = rd_kafka_offsets_for_times(client_.handle(), list.get(), question_wait);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return KafkaFailure::of(code);
    for (const auto& found : std::span{list->elems, numbers.size()}) {
      if (found.err != RD_KAFKA_RESP_ERR_NO_ERROR) return KafkaFailure::of(found.err);
      if (found.offset < 0) return {"a partition has no offsets yet", true};
      into[found.partition] = found.offset;
    }
    return {};
  }

  // Finding partitions.

  /// Throws once the brokers have not answered for the settings' timeout.
  void discover(SourceOutput& output) {
    const KafkaFailure failure = try_to_discover(output);
    const bool is_cut_off = client_.poll() && partitions_.empty();
    const Duration now = uptime();
    if (!failure) {
      client_.forget_errors();
      failing_since_.reset();
      discover_at_ = now + discovery_pause;
      return;
    }
    failing_since_ = failing_since_.value_or(now);
    if (!failure.may_retry || is_cut_off || now >= *failing_since_ + settings_.timeout) {
      client_.fail("read the topic " + quote(settings_.topic), failure.text);
    }
    // Their silence proves nothing now.
    for (auto& [number, partition] : partitions_) {
      if (std::exchange(partition.has_leader, false)) changed_.insert(number);
    }
    discover_at_ = now + (partitions_.empty() ? 0s : discovery_pause);
  }

  KafkaFailure try_to_discover(SourceOutput& output) {
    std::vector<KafkaClient::Partition> listed;
    if (auto failure = client_.list_partitions(question_wait, listed)) return failure;
    std::vector<std::int32_t> added;
    for (const auto& [number, has_leader] : listed) {
      const auto known = partitions_.find(number);
      if (known == partitions_.end()) {
        added.push_back(number);
      } else if (std::exchange(known->second.has_leader, has_leader) != has_leader) {
        changed_.insert(number);
      }
    }
    if (added.empty() || (context_.is_bounded() && !partitions_.empty())) return {};
    Offsets starts;
    Offsets ends;
    if (auto failure = list_offsets(added, RD_KAFKA_OFFSET_BEGINNING, starts)) return failure;
    if (auto failure = list_offsets(added, RD_KAFKA_OFFSET_END, ends)) return failure;
    for (const std::int32_t number : added) add(number, starts.at(number), ends.at(number));
    starts_at_end_ = false;  // Later partitions have only new messages.
    report_changes(output);
    return {};
  }

  void add(std::int32_t number, std::int64_t start, std::int64_t end) {
    KafkaPartition& partition = partitions_[number];
    partition = {.name = name_of(std::to_string(number)), .end = end};
    if (const auto stored = stored_.find(partition.name); stored != stored_.end()) {
      partition.next = partition.sent_position = parse_offset(stored->second);
    } else {
      partition.next = starts_at_end_ ? end : start;
      partition.is_fresh = !starts_at_end_;
    }
    if (context_.is_bounded()) partition.stop_at = end;
    stopped_.insert(number);
    changed_.insert(number);
  }

  // Reading them.

  void start_fetching() {
    const Duration now = uptime();
    for (const std::int32_t number : std::set{stopped_}) {
      KafkaPartition& partition = partitions_.at(number);
      if (partition.fetch_at > now || partition.is_finished()) continue;
      if (rd_kafka_consume_start_queue(client_.topic(), number, partition.next, queue_.get()) != 0)
        client_.fail("read " + quote(partition.name), rd_kafka_err2str(rd_kafka_last_error()));
      stopped_.erase(number);
    }
  }

  void stop_fetching(std::int32_t number) {
    if (stopped_.insert(number).second) rd_kafka_consume_stop(client_.topic(), number);
  }

  void take_messages(SourceOutput& output, Duration wait) {
    start_fetching();
    std::vector<KafkaMessage> messages;
    std::map<std::int32_t, std::vector<SourceRecord>> batches;
    std::size_t bytes = 0;
    auto timeout = static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(wait).count());
    while (messages.size() < most_messages && bytes < most_message_bytes) {
      KafkaMessage message{rd_kafka_consume_queue(queue_.get(), std::exchange(timeout, 0))};
      if (!message) break;
      bytes += message->len + message->key_len;
      if (hear(*message)) batches[message->partition].push_back(record_of(*message));
      messages.push_back(std::move(message));
    }
    for (const auto& [number, records] : batches) send(output, partitions_.at(number), records);
  }

  /// Returns whether it is a record to send.
  bool hear(const rd_kafka_message_t& message) {
    const auto found = partitions_.find(message.partition);
    if (found == partitions_.end() || stopped_.contains(message.partition)) return false;
    KafkaPartition& partition = found->second;
    changed_.insert(message.partition);
    if (message.err == RD_KAFKA_RESP_ERR_NO_ERROR) return partition.take(message.offset);
    if (message.err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
      partition.on_end(message.offset);
      return false;
    }
    // librdkafka would skip what it cannot decode.
    stop_fetching(message.partition);
    const Duration now = uptime();
    if (partition.error.empty()) partition.failing_since = now;
    partition.error = rd_kafka_message_errstr(&message);
    partition.fetch_at = now + fetch_error_pause;
    const bool is_lost = message.err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET &&
                         on_out_of_range(message.partition, partition);
    if (context_.is_bounded() && (is_lost || now >= partition.failing_since + settings_.timeout)) {
      throw Fatal{"cannot read " + quote(partition.name) + ": " + partition.error};
    }
    return false;
  }

  /// Returns whether it stays stopped.
  bool on_out_of_range(std::int32_t number, KafkaPartition& partition) {
    Offsets starts;
    if (list_offsets({&number, 1}, RD_KAFKA_OFFSET_BEGINNING, starts)) return false;
    const std::int64_t start = starts.at(number);
    const std::string gap =
        start > partition.next
            ? fmt::format("Kafka has deleted the offsets {} to {} before they were read",
                          partition.next, start - 1)
            : fmt::format("the partition ends before the position {}", partition.next);
    if (!partition.is_fresh && !settings_.resets.contains({number, partition.next})) {
      partition.error = fmt::format(
          R"({}; to go on from its oldest message, deploy the source with reset = ["{}@{}"])", gap,
          number, partition.next);
      return true;
    }
    if (!partition.is_fresh) {
      context_.warn(fmt::format("{}: {}; it goes on from {}", partition.name, gap, start));
    }
    partition.restart_at(start);
    return false;
  }

  static void send(SourceOutput& output, KafkaPartition& partition,
                   std::span<const SourceRecord> records) {
    partition.sent_position = partition.next;
    output.send(partition.name, records, fmt::format("1 {}", partition.next));
  }

  void report_changes(SourceOutput& output) {
    const std::set<std::int32_t> changed = std::exchange(changed_, {});
    for (const std::int32_t number : changed) {
      KafkaPartition& partition = partitions_.at(number);
      std::int64_t start = 0;
      std::int64_t end = 0;
      rd_kafka_get_watermark_offsets(client_.handle(), settings_.topic.c_str(), number, &start,
                                     &end);
      partition.end = std::max(partition.end, end);
      if (partition.is_finished()) stop_fetching(number);
      output.report(partition.name, partition.status());
    }
    for (const std::int32_t number : changed) {
      KafkaPartition& partition = partitions_.at(number);
      if (partition.next != partition.sent_position) send(output, partition, {});
    }
  }

  const KafkaSettings settings_;
  const ConnectorContext& context_;
  KafkaClient client_;
  KafkaOwner<rd_kafka_queue_t, rd_kafka_queue_destroy> queue_;  ///< Of all partitions.
  SourcePositions stored_;
  bool starts_at_end_ = false;
  std::map<std::int32_t, KafkaPartition> partitions_;
  std::set<std::int32_t> stopped_;
  std::set<std::int32_t> changed_;  ///< Since they were reported.
  Duration discover_at_{};
  std::optional<Duration> failing_since_;
};

}  // namespace

std::unique_ptr<StreamSource> open_kafka_source(const KafkaSettings& settings,
                                                const ConnectorContext& context) {
  return std::make_unique<KafkaSource>(settings, context);
}

}  // namespace sakia::impl
