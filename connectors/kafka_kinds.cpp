#include "connectors/kafka_kinds.hpp"

#include "connectors/kafka_module.hpp"
#include "core/paths.hpp"
#include "core/text.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <optional>
#include <vector>

namespace sakia::impl {
namespace {

const KafkaModule& kafka_module() {
  static const KafkaModule& loaded = []() -> const KafkaModule& {
    const std::filesystem::path file = install_prefix() / "lib/sakia/sakia-kafka.so";
    void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    const void* found = library != nullptr ? ::dlsym(library, "sakia_kafka_module") : nullptr;
    if (found != nullptr) return *static_cast<const KafkaModule*>(found);
    const std::string cause = ::dlerror();  // NOLINT(concurrency-mt-unsafe): glibc's is per thread
    throw UsageError{"Kafka needs the package librdkafka1: " + cause};
  }();
  return loaded;
}

bool is_kafka_name(std::string_view text, std::string_view more = "") {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    return is_letter || (c >= '0' && c <= '9') || c == '.' || c == '_' || c == '-' ||
           more.find(c) != std::string_view::npos;
  });
}

template <class Number>
std::optional<Number> whole_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end() || text.starts_with('-')) return std::nullopt;
  return number;
}

std::string one_of(const Settings& settings, const std::string& key,
                   std::initializer_list<std::string_view> choices) {
  std::string value = settings.text(key, std::string{*choices.begin()});
  if (std::ranges::find(choices, value) != choices.end()) return value;
  std::string all;
  for (const std::string_view choice : choices) all += (all.empty() ? "" : ", ") + quote(choice);
  settings.refuse(key, "must be one of " + all);
}

std::string read_brokers(const Settings& settings) {
  const auto given = settings.values.find("brokers");
  std::vector<std::string> brokers;
  if (given != settings.values.end() && std::holds_alternative<std::string>(given->second)) {
    const std::string text = settings.text("brokers");
    for (std::string_view rest = text; !rest.empty();) {
      std::erase(brokers.emplace_back(take_until(rest, ',')), ' ');
    }
  } else {
    brokers = settings.list("brokers");
  }
  std::string all;
  for (const std::string& broker : brokers) {
    const std::size_t colon = broker.rfind(':');
    const bool has_port = colon != std::string::npos && !broker.ends_with(']');
    if (!is_kafka_name(broker, ":[]") ||
        (has_port && (colon == 0 || !whole_number<std::uint16_t>(broker.substr(colon + 1))))) {
      settings.refuse("brokers", "has " + quote(broker) + ", which is not HOST:PORT");
    }
    all += (all.empty() ? "" : ",") + broker;
  }
  if (all.empty()) settings.refuse("brokers", "must name a broker");
  return all;
}

void read_security(const Settings& settings, KafkaSettings& kafka) {
  kafka.has_tls = settings.flag("tls", false);
  kafka.ca_file = settings.text("ca_file", "");
  kafka.certificate_file = settings.text("certificate_file", "");
  kafka.key_secret = settings.text("key_secret", "");
  kafka.key_password_secret = settings.text("key_password_secret", "");
  kafka.sasl = one_of(settings, "sasl", {"none", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"});
  if (kafka.sasl == "none") kafka.sasl.clear();
  kafka.user = settings.text("user", "");
  kafka.password_secret = settings.text("password_secret", "");

  const auto needs = [&](const std::string& key, const std::string& value, bool is_met,
                         const std::string& other) {
    if (!value.empty() && !is_met) settings.refuse(key, "needs " + other);
  };
  needs("ca_file", kafka.ca_file, kafka.has_tls, "tls = true");
  needs("certificate_file", kafka.certificate_file, kafka.has_tls, "tls = true");
  needs("certificate_file", kafka.certificate_file, !kafka.key_secret.empty(), "\"key_secret\"");
  needs("key_secret", kafka.key_secret, !kafka.certificate_file.empty(), "\"certificate_file\"");
  needs("key_password_secret", kafka.key_password_secret, !kafka.key_secret.empty(),
        "\"key_secret\"");
  needs("sasl", kafka.sasl, !kafka.user.empty() && !kafka.password_secret.empty(),
        R"("user" and "password_secret")");
  needs("user", kafka.user, !kafka.sasl.empty(), "\"sasl\"");
  needs("password_secret", kafka.password_secret, !kafka.sasl.empty(), "\"sasl\"");
}

KafkaSettings read_kafka_settings(const Settings& settings) {
  using namespace std::chrono_literals;
  constexpr std::size_t longest_topic = 249;
  KafkaSettings kafka{read_brokers(settings), settings.text("topic"),
                      settings.duration("timeout", 30s)};
  if (!is_kafka_name(kafka.topic) || kafka.topic.size() > longest_topic) {
    settings.refuse("topic", R"(must have 1 to 249 letters, digits, ".", "_" or "-")");
  }
  if (kafka.timeout < 1s || kafka.timeout > 5min) {
    settings.refuse("timeout", "must be from 1s to 5m");
  }
  read_security(settings, kafka);
  return kafka;
}

}  // namespace

OpenSource kafka_source(const Settings& settings) {
  KafkaSettings kafka = read_kafka_settings(settings);
  kafka.starts_at_end = one_of(settings, "start", {"earliest", "latest"}) == "latest";
  for (const std::string& reset : settings.list("reset", std::vector<std::string>{})) {
    std::string_view rest = reset;
    const auto partition = whole_number<std::int32_t>(take_until(rest, '@'));
    const auto offset = whole_number<std::int64_t>(rest);
    if (!partition || !offset) {
      settings.refuse("reset", "has " + quote(reset) + ", which is not PARTITION@OFFSET");
    }
    kafka.resets.emplace(*partition, *offset);
  }
  return [kafka](const ConnectorContext& context) {
    return kafka_module().open_source(kafka, context);
  };
}

OpenSink kafka_sink(const Settings& settings) {
  constexpr std::size_t longest_prefix = 200;
  KafkaSettings kafka = read_kafka_settings(settings);
  kafka.compression = one_of(settings, "compression", {"none", "gzip", "snappy", "lz4", "zstd"});
  kafka.id_prefix = settings.text("id_prefix", "sakia-");
  if (!is_kafka_name(kafka.id_prefix) || kafka.id_prefix.size() > longest_prefix) {
    settings.refuse("id_prefix", R"(must have 1 to 200 letters, digits, ".", "_" or "-")");
  }
  return
      [kafka](const ConnectorContext& context) { return kafka_module().open_sink(kafka, context); };
}

}  // namespace sakia::impl
