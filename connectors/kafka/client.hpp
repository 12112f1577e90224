#pragma once

#include "connectors/kafka_module.hpp"

#include <librdkafka/rdkafka.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

namespace sakia::impl {

template <auto destroy>
struct KafkaDeleter {
  void operator()(auto* pointer) const { destroy(pointer); }
};
template <class T, auto destroy>
using KafkaOwner = std::unique_ptr<T, KafkaDeleter<destroy>>;

using KafkaPartitionList =
    KafkaOwner<rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy>;
using KafkaProperties = std::map<std::string, std::string>;

/// Those for the brokers, TLS and SASL, with their files and secrets read. Throws `Error`.
KafkaProperties connection_properties(const KafkaSettings& settings,
                                      const ConnectorContext& context);

/// Why a step has failed. It is empty if it has not.
struct KafkaFailure {
  /// It takes `error`, which may be null.
  static KafkaFailure of(rd_kafka_error_t* error);
  /// For a call that only reads, and so may always be tried again.
  static KafkaFailure of(rd_kafka_resp_err_t code);

  explicit operator bool() const { return !text.empty(); }

  std::string text{};
  bool may_retry = false;
};

/// A handle of librdkafka for one topic. It connects only where its app may, and logs nothing. Its
/// calls are for one thread, and throw `Error`.
class KafkaClient {
 public:
  struct Partition {
    std::int32_t number = 0;
    bool has_leader = false;
  };
  /// Gets a timeout in milliseconds.
  using Step = std::function<KafkaFailure(int)>;

  /// `settings` and `context` must outlive it. `own` adds to `connection_properties`.
  KafkaClient(rd_kafka_type_t type, const KafkaSettings& settings, const ConnectorContext& context,
              const KafkaProperties& own);
  KafkaClient(const KafkaClient&) = delete;
  ~KafkaClient() = default;

  [[nodiscard]] rd_kafka_t* handle() const { return handle_.get(); }
  [[nodiscard]] rd_kafka_topic_t* topic() const { return topic_.get(); }

  /// Repeats a step until it succeeds, within the settings' timeout. `what` is for the error, as in
  /// "cannot `what`".
  void insist(const std::string& what, const std::stop_token& stop, const Step& step);
  [[noreturn]] void fail(const std::string& what, const std::string& cause);

  /// Asks a broker.
  KafkaFailure list_partitions(int timeout, std::vector<Partition>& into) const;

  /// Hears of the errors that librdkafka's threads have met. Returns whether there was one that
  /// makes waiting useless: no broker is left, or one has refused the login.
  bool poll();
  /// Drops what `fail` would add of those errors.
  void forget_errors();

 private:
  static void destroy(rd_kafka_t* handle);
  static int on_connect(int socket, const sockaddr* address, int size, const char* broker,
                        void* self);
  static void on_error(rd_kafka_t* handle, int code, const char* reason, void* self);
  static void on_delivery(rd_kafka_t* handle, const rd_kafka_message_t* message, void* self);

  const KafkaSettings& settings_;
  const ConnectorContext& context_;
  std::mutex mutex_;
  std::string forbidden_broker_;  ///< librdkafka's threads set it, under the mutex.
  std::string last_error_;
  bool is_cut_off_ = false;
  KafkaOwner<rd_kafka_t, destroy> handle_;
  KafkaOwner<rd_kafka_topic_t, rd_kafka_topic_destroy> topic_;
};

}  // namespace sakia::impl
