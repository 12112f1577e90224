#include "connectors/kafka/client.hpp"

#include "core/clock.hpp"
#include "core/fd.hpp"
#include "core/file.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <span>
#include <system_error>
#include <thread>
#include <utility>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// librdkafka gets the text, and so opens no file that an app names.
std::string read_pem(const ConnectorContext& context, const std::string& path) {
  const Fd file{context.open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY)};
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) {
    throw UsageError{"cannot read " + quote(path) + ": " + std::generic_category().message(errno)};
  }
  std::string text(S_ISREG(status.st_mode) ? limits::mib : 0, '\0');
  text.resize(text.empty() ? 0 : read_some(file.get(), text, quote(path)));
  if (text.size() == limits::mib || text.find("-----BEGIN") == std::string::npos) {
    throw UsageError{quote(path) + " is not a PEM file of less than 1 MiB"};
  }
  return text;
}

}  // namespace

KafkaProperties connection_properties(const KafkaSettings& settings,
                                      const ConnectorContext& context) {
  const std::string transport = settings.has_tls ? "ssl" : "plaintext";
  KafkaProperties all{{"bootstrap.servers", settings.brokers},
                      {"client.id", "sakia"},
                      {"security.protocol", (settings.sasl.empty() ? "" : "sasl_") + transport},
                      {"ssl.endpoint.identification.algorithm", "https"},
                      {"allow.auto.create.topics", "false"},
                      {"socket.keepalive.enable", "true"},
                      {"socket.nagle.disable", "true"},
                      {"reconnect.backoff.max.ms", "2000"},
                      {"log.connection.close", "false"}};
  if (!settings.ca_file.empty()) all["ssl.ca.pem"] = read_pem(context, settings.ca_file);
  if (!settings.certificate_file.empty()) {
    all["ssl.certificate.pem"] = read_pem(context, settings.certificate_file);
    all["ssl.key.pem"] = context.secret(settings.key_secret);
  }
  if (!settings.key_password_secret.empty()) {
    all["ssl.key.password"] = context.secret(settings.key_password_secret);
  }
  if (!settings.sasl.empty()) {
    all["sasl.mechanism"] = settings.sasl;
    all["sasl.username"] = settings.user;
    all["sasl.password"] = context.secret(settings.password_secret);
  }
  return all;
}

KafkaFailure KafkaFailure::of(rd_kafka_error_t* error) {
  const KafkaOwner<rd_kafka_error_t, rd_kafka_error_destroy> owned{error};
  if (!owned) return {};
  return {rd_kafka_error_string(error), rd_kafka_error_is_retriable(error) != 0};
}

KafkaFailure KafkaFailure::of(rd_kafka_resp_err_t code) {
  if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return {};
  return {rd_kafka_err2str(code), code != RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED &&
                                      code != RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED};
}

KafkaClient::KafkaClient(rd_kafka_type_t type, const KafkaSettings& settings,
                         const ConnectorContext& context, const KafkaProperties& own)
    : settings_{settings}, context_{context} {
  KafkaProperties all = connection_properties(settings, context);
  all.insert(own.begin(), own.end());
  KafkaOwner<rd_kafka_conf_t, rd_kafka_conf_destroy> conf{rd_kafka_conf_new()};
  std::array<char, 512> error{};
  for (const auto& [name, value] : all) {
    if (rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), nullptr, 0) != RD_KAFKA_CONF_OK)
      throw UsageError{"librdkafka refuses the value of its property " + quote(name)};
  }
  // Only later versions of librdkafka know these.
  rd_kafka_conf_set(conf.get(), "enable.metrics.push", "false", nullptr, 0);
  rd_kafka_conf_set(conf.get(), "fetch.queue.backoff.ms", "10", nullptr, 0);
  rd_kafka_conf_set_opaque(conf.get(), this);
  rd_kafka_conf_set_connect_cb(conf.get(), on_connect);
  rd_kafka_conf_set_error_cb(conf.get(), on_error);
  rd_kafka_conf_set_log_cb(conf.get(), [](const rd_kafka_t*, int, const char*, const char*) {});
  if (type == RD_KAFKA_PRODUCER) rd_kafka_conf_set_dr_msg_cb(conf.get(), on_delivery);

  handle_.reset(rd_kafka_new(type, conf.get(), error.data(), error.size()));
  if (!handle_) throw Error{std::string{"cannot make a Kafka client: "} + error.data()};
  static_cast<void>(conf.release());  // The handle has it now.
  topic_.reset(rd_kafka_topic_new(handle(), settings.topic.c_str(), nullptr));
  if (!topic_) fail("open the topic", rd_kafka_err2str(rd_kafka_last_error()));
}

void KafkaClient::destroy(rd_kafka_t* handle) {
  rd_kafka_destroy_flags(handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

// Every connection comes here with its resolved address, also those to advertised brokers.
int KafkaClient::on_connect(int socket, const sockaddr* address, int size, const char* broker,
                            void* self) {
  auto& client = *static_cast<KafkaClient*>(self);
  if (!client.context_.may_connect(*address)) {
    const std::lock_guard lock{client.mutex_};
    client.forbidden_broker_ = broker;
    return EACCES;
  }
  if (::connect(socket, address, static_cast<socklen_t>(size)) == 0) return 0;
  return errno == EINPROGRESS ? 0 : errno;
}

void KafkaClient::on_error(rd_kafka_t* /*handle*/, int code, const char* reason, void* self) {
  auto& client = *static_cast<KafkaClient*>(self);
  if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) client.last_error_ = reason;
  constexpr int first_with_correct_scram = 0x02060100;
  if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION && client.settings_.sasl.starts_with("SCRAM") &&
      rd_kafka_version() < first_with_correct_scram) {
    client.last_error_ += "; with Kafka 4, SCRAM needs librdkafka 2.6.1 or later";
  }
  if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN || code == RD_KAFKA_RESP_ERR__AUTHENTICATION) {
    client.is_cut_off_ = true;
  }
}

void KafkaClient::on_delivery(rd_kafka_t* /*handle*/, const rd_kafka_message_t* message,
                              void* self) {
  const rd_kafka_resp_err_t code = message->err;
  if (code == RD_KAFKA_RESP_ERR_NO_ERROR || code == RD_KAFKA_RESP_ERR__PURGE_QUEUE ||
      code == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT) {
    return;
  }
  static_cast<KafkaClient*>(self)->last_error_ =
      "a message of " + counted(message->len, "byte") + ": " + rd_kafka_err2str(code);
}

bool KafkaClient::poll() {
  rd_kafka_poll(handle(), 0);
  return std::exchange(is_cut_off_, false);
}

void KafkaClient::forget_errors() {
  poll();
  last_error_.clear();
  const std::lock_guard lock{mutex_};
  forbidden_broker_.clear();
}

void KafkaClient::fail(const std::string& what, const std::string& cause) {
  poll();
  const std::lock_guard lock{mutex_};
  if (!forbidden_broker_.empty()) {
    throw Error{"cannot " + what + ": the app may not connect to the broker " +
                quote(forbidden_broker_) + "; one on loopback needs the setting sandbox.loopback"};
  }
  throw Error{"cannot " + what + ": " + cause +
              (last_error_.empty() ? "" : " (" + last_error_ + ")")};
}

void KafkaClient::insist(const std::string& what, const std::stop_token& stop, const Step& step) {
  const Duration deadline = uptime() + settings_.timeout;
  // Short waits, to notice a stop. They grow, since some steps start over each time.
  for (std::chrono::milliseconds wait = 500ms;; wait = std::min(2 * wait, 4000ms)) {
    const KafkaFailure failure = step(static_cast<int>(wait.count()));
    if (!failure) return;
    if (!failure.may_retry || poll() || stop.stop_requested() || uptime() >= deadline) {
      fail(what, failure.text);
    }
    std::this_thread::sleep_for(50ms);
  }
}

KafkaFailure KafkaClient::list_partitions(int timeout, std::vector<Partition>& into) const {
  const rd_kafka_metadata_t* answer = nullptr;
  const rd_kafka_resp_err_t code = rd_kafka_metadata(handle(), 0, topic(), &answer, timeout);
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return KafkaFailure::of(code);
  const KafkaOwner<const rd_kafka_metadata_t, rd_kafka_metadata_destroy> owned{answer};
  if (answer->topic_cnt != 1) return {"the broker's answer lacks the topic", true};
  const rd_kafka_metadata_topic_t& found = *answer->topics;
  if (found.err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) return {"it does not exist; create it"};
  if (found.err != RD_KAFKA_RESP_ERR_NO_ERROR) return KafkaFailure::of(found.err);
  into.clear();
  for (const auto& one : std::span{found.partitions, static_cast<std::size_t>(found.partition_cnt)})
    into.push_back({one.id, one.leader >= 0});
  return into.empty() ? KafkaFailure{"it has no partitions yet", true} : KafkaFailure{};
}

}  // namespace sakia::impl
