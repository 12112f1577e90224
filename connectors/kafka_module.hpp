// What passes between the node and its Kafka module, which is loaded on first use so that no other
// app pays for librdkafka.
#pragma once

#include <sakia/sink.hpp>
#include <sakia/source.hpp>

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <utility>

namespace sakia::impl {

/// docs/kafka.md explains them. None is passed to librdkafka under a name that the app chooses.
struct KafkaSettings {
  std::string brokers;  ///< With commas between them.
  std::string topic;
  Duration timeout{};

  bool has_tls = false;
  std::string ca_file{};
  std::string certificate_file{};
  std::string key_secret{};
  std::string key_password_secret{};
  std::string sasl{};  ///< As Kafka spells the mechanism.
  std::string user{};
  std::string password_secret{};

  // Of a source.
  bool starts_at_end = false;
  std::set<std::pair<std::int32_t, std::int64_t>> resets{};  ///< Partitions and their positions.

  // Of a sink.
  std::string id_prefix{};
  std::string compression{};
};

struct KafkaModule {
  std::unique_ptr<StreamSource> (*open_source)(const KafkaSettings&, const ConnectorContext&);
  std::unique_ptr<StreamSink> (*open_sink)(const KafkaSettings&, const ConnectorContext&);
};

}  // namespace sakia::impl
