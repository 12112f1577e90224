// What needs a context of its own, on librdkafka's mock cluster.
#include "connectors/kafka/client.hpp"
#include "connectors/kafka/partition.hpp"
#include "connectors/kafka_kinds.hpp"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <librdkafka/rdkafka_mock.h>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// Lets an app connect to one port only.
class OnePort final : public ConnectorContext {
 public:
  explicit OnePort(int port) : port_{port} {}
  [[nodiscard]] std::string app() const override { return "test"; }
  [[nodiscard]] std::string name() const override { return "out"; }
  [[nodiscard]] bool is_bounded() const override { return true; }
  [[nodiscard]] std::string secret(std::string_view /*name*/) const override { return {}; }
  [[nodiscard]] int open_file(const std::filesystem::path& /*path*/, int /*flags*/) const override {
    return -1;
  }
  [[nodiscard]] bool may_connect(const sockaddr& address) const override {
    return ntohs(reinterpret_cast<const sockaddr_in&>(address).sin_port) == port_;
  }
  void warn(std::string_view /*text*/) const override {}

 private:
  int port_;
};

TEST(Kafka, AnAdvertisedBrokerMustBeAllowedToo) {
  rd_kafka_conf_t* conf = rd_kafka_conf_new();
  rd_kafka_conf_set(conf, "log_level", "0", nullptr, 0);
  const KafkaOwner<rd_kafka_t, rd_kafka_destroy> owner{
      rd_kafka_new(RD_KAFKA_PRODUCER, conf, nullptr, 0)};
  const KafkaOwner<rd_kafka_mock_cluster_t, rd_kafka_mock_cluster_destroy> mock{
      rd_kafka_mock_cluster_new(owner.get(), 2)};
  const std::string both = rd_kafka_mock_cluster_bootstraps(mock.get());
  const std::string first = both.substr(0, both.find(','));
  const std::string second = both.substr(first.size() + 1);
  rd_kafka_mock_topic_create(mock.get(), "events", 1, 1);
  rd_kafka_mock_coordinator_set(mock.get(), "transaction", "sakia-1", 1);
  rd_kafka_mock_coordinator_set(mock.get(), "group", "sakia-1", 1);

  const OnePort context{std::stoi(first.substr(first.find(':') + 1))};
  const auto write_to = [&](std::int32_t leader, Duration timeout) {
    rd_kafka_mock_partition_set_leader(mock.get(), "events", 0, leader);
    const std::vector<SinkObject> objects{{"one"}};
    const auto open = kafka_sink({{"brokers", first}, {"topic", "events"}, {"timeout", timeout}});
    return open(context)->write({"1 sakia-1 ", objects}).written;
  };
  EXPECT_EQ(write_to(1, 1min), 1U);
  EXPECT_THAT([&] { write_to(2, 1s); }, testing::ThrowsMessage<Error>(testing::HasSubstr(
                                            "may not connect to the broker \"" + second)));
}

TEST(KafkaPartitionTest, IsAtItsEndOnlyWhileNothingIsKnownBeyond) {
  KafkaPartition partition{.end = 3};
  EXPECT_TRUE(partition.take(1));
  EXPECT_FALSE(partition.take(1));
  EXPECT_FALSE(partition.status().is_at_end);
  partition.on_end(3);  // The last offset is a marker.
  EXPECT_TRUE(partition.status().is_at_end);
  EXPECT_EQ(partition.status().lag, 0U);
  partition.end = 5;  // A transaction is open.
  EXPECT_FALSE(partition.status().is_at_end);
}

TEST(KafkaPartitionTest, ABoundedOneLeavesWhatCameAfterItsStart) {
  KafkaPartition partition{.end = 3, .stop_at = 3};
  EXPECT_TRUE(partition.take(0));
  EXPECT_FALSE(partition.take(4));
  EXPECT_TRUE(partition.is_finished());
  EXPECT_EQ(partition.next, 3);
}

}  // namespace
}  // namespace sakia::impl
