#include "connectors/kafka/sink.hpp"

#include "connectors/kafka/client.hpp"
#include "core/ids.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

namespace sakia::impl {
namespace {

struct TransactionMark {
  static TransactionMark parse(std::string_view position) {
    if (take_until(position, ' ') != "1") throw Fatal{"its stored position needs a newer Sakia"};
    const std::string_view id = take_until(position, ' ');
    return {std::string{id}, std::string{position}};
  }
  [[nodiscard]] std::string text() const { return "1 " + id + " " + last; }

  /// The transactional ID, and the name of a consumer group that only this sink commits to.
  std::string id;
  std::string last{};  ///< The ID of the last object that is known to be committed.
};

/// A write is one transaction, which also commits its last object's ID as a consumer offset's
/// metadata. A new producer fences all earlier ones, and has their transaction ended. The group's
/// offset then says whether the write in doubt has been committed.
class KafkaSink final : public StreamSink {
 public:
  KafkaSink(KafkaSettings settings, const ConnectorContext& context)
      : settings_{std::move(settings)}, context_{context} {
    connection_properties(settings_, context_);
  }

  SinkProgress write(const SinkBatch& batch) override {
    if (batch.position.empty()) return {0, new_mark().text()};
    TransactionMark mark = TransactionMark::parse(batch.position);
    if (has_former_prefix(mark) && batch.in_doubt == 0) return {0, new_mark().text()};
    if (!producer_ || mark.id != id_) {
      open(mark.id, batch.stop);
      if (auto found = take_over(mark, batch)) return std::move(*found);
    }
    if (batch.objects.empty()) return {0, mark.text()};
    mark.last = std::to_string(batch.objects.back().id);
    commit(batch, mark);
    return {batch.objects.size(), mark.text()};
  }

 private:
  [[nodiscard]] TransactionMark new_mark() const {
    return {settings_.id_prefix + std::to_string(random_origin())};
  }

  [[nodiscard]] bool has_former_prefix(const TransactionMark& mark) const {
    return !mark.id.starts_with(settings_.id_prefix);
  }

  void open(const std::string& id, const std::stop_token& stop) {
    const auto timeout = std::chrono::duration_cast<std::chrono::milliseconds>(settings_.timeout);
    id_ = id;
    producer_.emplace(RD_KAFKA_PRODUCER, settings_, context_,
                      KafkaProperties{
                          {"transactional.id", id},
                          {"transaction.timeout.ms", std::to_string(2 * timeout.count())},
                          {"socket.timeout.ms", std::to_string(timeout.count())},
                          {"compression.type", settings_.compression},
                          {"partitioner", "murmur2_random"},    // As Java's clients do.
                          {"message.max.bytes", "1000000000"},  // The broker has the limit.
                          {"delivery.report.only.error", "true"},
                          {"topic.metadata.refresh.interval.ms", "30000"},
                          {"linger.ms", "1"},
                      });
    std::vector<KafkaClient::Partition> partitions;
    producer_->insist("find the topic " + quote(settings_.topic), stop,
                      [&](int wait) { return producer_->list_partitions(wait, partitions); });
  }

  /// Fences former writers. Returns what must be stored before the next transaction, if anything.
  std::optional<SinkProgress> take_over(const TransactionMark& mark, const SinkBatch& batch) {
    try {
      producer_->insist("start transactions as " + quote(id_), batch.stop, [&](int wait) {
        return KafkaFailure::of(rd_kafka_init_transactions(producer_->handle(), wait));
      });
      return find_committed(mark, batch);
    } catch (const Error& error) {
      // The prefix may have been changed just because the brokers refuse this ID.
      if (!has_former_prefix(mark) || batch.stop.stop_requested()) throw;
      context_.warn("it gives up its former ID, so up to " + counted(batch.in_doubt, "object") +
                    " may be written twice: " + error.what());
      return SinkProgress{0, new_mark().text()};
    }
  }

  [[nodiscard]] KafkaPartitionList first_partition() const {
    KafkaPartitionList list{rd_kafka_topic_partition_list_new(1)};
    rd_kafka_topic_partition_list_add(list.get(), settings_.topic.c_str(), 0);
    return list;
  }

  /// Empty if the group has no offset.
  [[nodiscard]] std::string read_last_committed(const std::stop_token& stop) const {
    // With read_committed, the broker answers only once pending offsets are settled.
    KafkaClient reader{RD_KAFKA_CONSUMER,
                       settings_,
                       context_,
                       {{"group.id", id_},
                        {"enable.auto.commit", "false"},
                        {"isolation.level", "read_committed"}}};
    std::string last;
    reader.insist("read the offset of the group " + quote(id_), stop, [&](int wait) {
      const KafkaPartitionList list = first_partition();
      const rd_kafka_resp_err_t code = rd_kafka_committed(reader.handle(), list.get(), wait);
      const rd_kafka_topic_partition_t& found = *list->elems;
      const bool has_offset = found.offset >= 0 && found.metadata != nullptr;
      last = has_offset ? std::string{static_cast<char*>(found.metadata), found.metadata_size} : "";
      return KafkaFailure::of(code != RD_KAFKA_RESP_ERR_NO_ERROR ? code : found.err);
    });
    return last;
  }

  /// None if Kafka has nothing that the mark does not know of.
  [[nodiscard]] std::optional<SinkProgress> find_committed(const TransactionMark& mark,
                                                           const SinkBatch& batch) const {
    const std::string last = read_last_committed(batch.stop);
    if (last.empty() && !mark.last.empty() && batch.in_doubt > 0) {
      context_.warn("Kafka has no offset of the group " + quote(id_) + " any more, so up to " +
                    counted(batch.in_doubt, "object") + " may be written twice");
    }
    if (last.empty() || last == mark.last) return std::nullopt;
    const auto found = std::ranges::find(
        batch.objects, last, [](const SinkObject& object) { return std::to_string(object.id); });
    // An unknown ID is a successor's, and then this position cannot be stored. Or else it is from
    // after the backup that this server was restored from.
    const auto count = found == batch.objects.end() ? 0 : found - batch.objects.begin() + 1;
    return SinkProgress{static_cast<std::size_t>(count), TransactionMark{mark.id, last}.text()};
  }

  void commit(const SinkBatch& batch, const TransactionMark& mark) {
    rd_kafka_t* handle = producer_->handle();
    producer_->forget_errors();
    if (const auto failure = KafkaFailure::of(rd_kafka_begin_transaction(handle))) {
      producer_->fail("begin a transaction", failure.text);
    }
    try {
      for (const SinkObject& object : batch.objects) produce(object);
      add_offset(mark, batch.stop);
      producer_->insist("commit a transaction", batch.stop, [&](int wait) {
        return KafkaFailure::of(rd_kafka_commit_transaction(handle, wait));
      });
    } catch (const Error&) {
      // Readers need then not wait for the next producer, which ends it in any case.
      constexpr int abort_wait = 500;
      KafkaFailure::of(rd_kafka_abort_transaction(handle, abort_wait));
      throw;
    }
  }

  void produce(const SinkObject& object) {
    using std::chrono::milliseconds;
    const Duration time = object.event_time.value_or(Time{}).time_since_epoch();
    // 0 stands for now. A null value would be a tombstone.
    const std::int64_t timestamp =
        std::max<std::int64_t>(std::chrono::floor<milliseconds>(time).count(), 0);
    const char* value = object.bytes.empty() ? "" : object.bytes.data();
    const char* key = object.key.empty() ? nullptr : object.key.data();
    const rd_kafka_resp_err_t code = rd_kafka_producev(
        producer_->handle(), RD_KAFKA_VTYPE_RKT, producer_->topic(), RD_KAFKA_VTYPE_MSGFLAGS,
        RD_KAFKA_MSG_F_COPY, RD_KAFKA_VTYPE_VALUE, value, object.bytes.size(), RD_KAFKA_VTYPE_KEY,
        key, object.key.size(), RD_KAFKA_VTYPE_TIMESTAMP, timestamp, RD_KAFKA_VTYPE_END);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return;
    producer_->fail("send an object of " + counted(object.bytes.size(), "byte"),
                    rd_kafka_err2str(code));
  }

  void add_offset(const TransactionMark& mark, const std::stop_token& stop) {
    const KafkaPartitionList list = first_partition();
    rd_kafka_topic_partition_t& entry = *list->elems;
    entry.offset = 0;
    entry.metadata = ::strdup(mark.last.c_str());  // The list frees it.
    if (entry.metadata == nullptr) throw std::bad_alloc{};
    entry.metadata_size = mark.last.size();
    const KafkaOwner<rd_kafka_consumer_group_metadata_t, rd_kafka_consumer_group_metadata_destroy>
        group{rd_kafka_consumer_group_metadata_new(mark.id.c_str())};
    // This step cannot be resumed: its timeout aborts the transaction. Nor can a stop end it.
    constexpr Duration longest_wait = std::chrono::seconds{10};
    const auto wait =
        static_cast<int>(std::min(settings_.timeout, longest_wait) / std::chrono::milliseconds{1});
    producer_->insist("commit a transaction", stop, [&](int /*short_wait*/) {
      return KafkaFailure::of(
          rd_kafka_send_offsets_to_transaction(producer_->handle(), list.get(), group.get(), wait));
    });
  }

  const KafkaSettings settings_;
  const ConnectorContext& context_;
  std::string id_;
  std::optional<KafkaClient> producer_;
};

}  // namespace

std::unique_ptr<StreamSink> open_kafka_sink(const KafkaSettings& settings,
                                            const ConnectorContext& context) {
  return std::make_unique<KafkaSink>(settings, context);
}

}  // namespace sakia::impl
