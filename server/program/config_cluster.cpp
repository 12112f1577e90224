#include "server/program/config_cluster.hpp"

#include "buckets/journal/postgres/connection_string.hpp"
#include "core/byte_order_mark.hpp"
#include "core/file.hpp"
#include "net/peer/certificates.hpp"
#include "net/peer/peer.hpp"
#include "server/program/config_source.hpp"

#include <unistd.h>

#include <array>
#include <climits>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;
using Texts = TomlTable::Keys;

/// Runs `check`, and blames `key` for what it throws.
template <class Check>
auto blaming(const TomlTable& table, const std::string& key, Check check) {
  try {
    return check();
  } catch (const Error& error) {
    table.refuse(key, std::string{"is wrong: "} + error.what());
  }
}

Texts one_or_more(const TomlTable& table, const std::string& key, const std::string& example) {
  const Settings::Value value = table.setting(key);
  if (const auto* one = std::get_if<std::string>(&value)) return {*one};
  if (const auto* list = std::get_if<Texts>(&value); list != nullptr && !list->empty())
    return *list;
  table.refuse(key, "must be such as " + example);
}

std::string parse_name(std::string_view text) {
  check_node_name(text);
  return std::string{text};
}

std::string name_of_machine(const TomlTable& table) {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  try {
    return parse_name(name.data());
  } catch (const UsageError& error) {
    table.refuse("node",
                 std::string{"must be given, as the host name will not do: "} + error.what());
  }
}

void read_roles(const TomlTable& table, ClusterSettings& settings) {
  const Texts valid{"gateway", "coordinator", "worker"};
  const Texts roles = one_or_more(table, "roles", R"(["gateway", "coordinator", "worker"])");
  for (const std::string& role : roles) {
    if (std::ranges::count(valid, role) > 0) continue;
    table.refuse("roles", "has the unknown role " + quote(role) + suggest(role, valid));
  }
  settings.is_gateway = std::ranges::count(roles, "gateway") > 0;
  settings.is_coordinator = std::ranges::count(roles, "coordinator") > 0;
  settings.is_worker = std::ranges::count(roles, "worker") > 0;
}

std::string parse_ip(std::string_view text) {
  const Address address{std::string{text}};
  if (text.find('\0') != std::string_view::npos) throw UsageError{"it must be an IP address"};
  std::ignore = NumericAddress{address};
  return address.host;
}

bool is_every_address(const std::string& ip) {
  return ip.find_first_not_of("0.:") == std::string::npos;
}

std::uint16_t parse_port(std::string_view text) {
  return static_cast<std::uint16_t>(parse_count(text, 0, UINT16_MAX));
}

/// Later it could only be told as a server that cannot be reached.
fs::path readable(const fs::path& file) {
  if (::access(file.c_str(), R_OK) != 0) throw_unreadable(file.native());
  if (fs::is_directory(file)) throw UsageError{quote(file.native()) + " is a folder"};
  return file;
}

/// Reads what etcd, Redis and the node's own ports have in common.
struct SecretReader {
  /// The key `tls` of `table`, which is called `title`: a folder from `sakia cluster certs`, or a
  /// table of files.
  [[nodiscard]] TlsFiles tls(const TomlTable& table, const std::string& title,
                             const Texts& needed) const {
    if (!table.is_table("tls")) return tls_from_folder(table);
    const TomlTable files = table.table("tls", "[" + title + ".tls]", "");
    const auto file = [&](std::string_view text) { return readable(path_from(folder)(text)); };
    TlsFiles tls;
    TableSource source{files};
    source.read("authority", tls.authority, file);
    source.read("certificate", tls.certificate, file);
    source.read("key", tls.key, file);
    source.finish();
    files.require(needed);
    if (files.has("certificate") || files.has("key")) files.require({"certificate", "key"});
    if (!tls.key.empty()) secret_files.push_back(tls.key);
    return tls;
  }

  [[nodiscard]] TlsFiles tls_from_folder(const TomlTable& table) const {
    const Settings::Value value = table.setting("tls");
    const auto* name = std::get_if<std::string>(&value);
    if (name == nullptr) {
      table.refuse("tls",
                   "must be the folder that `sakia cluster certs` made, or a table with "
                   "authority, certificate and key");
    }
    return blaming(table, "tls", [&] {
      const NodeTlsFiles files = tls_files_of(path_from(folder)(*name), node);
      // The keys of the CA and of other nodes may lie there too.
      secret_files.push_back(files.key);
      std::error_code unlisted;
      for (const auto& entry : fs::directory_iterator{files.key.parent_path(), unlisted}) {
        if (entry.path().extension() == ".key") secret_files.push_back(entry.path());
      }
      return TlsFiles{readable(files.authority), readable(files.certificate), readable(files.key)};
    });
  }

  [[nodiscard]] std::string password_in(std::string_view file) const {
    const fs::path path = readable(path_from(folder)(file));
    secret_files.push_back(path);
    std::string text{without_byte_order_mark(read_file(path))};
    text.erase(text.find_last_not_of("\r\n") + 1);
    if (!text.empty() && text.find_first_of(std::string_view{"\n\0", 2}) == std::string::npos) {
      return text;
    }
    throw UsageError{quote(path.native()) + " must hold the password alone, in UTF-8 on one line"};
  }

  [[nodiscard]] Access access(const TomlTable& table, const std::string& title) const {
    Access access;
    TableSource source{table};
    source.read("password_file", access.password,
                [&](std::string_view file) { return password_in(file); });
    source.finish({"address", "user", "password", "tls"});
    if (table.has("password") && table.has("password_file")) {
      table.refuse("password_file", "cannot stand beside \"password\"; keep one of them");
    }
    table.read("user", access.user);
    table.read("password", access.password);
    if (!table.has("tls")) return access;
    const bool is_switch =
        !table.is_table("tls") && std::holds_alternative<bool>(table.setting("tls"));
    if (!is_switch) {
      access.tls = tls(table, title, {});
    } else if (std::get<bool>(table.setting("tls"))) {
      access.tls.emplace();
    }
    return access;
  }

  fs::path folder;
  std::string node;
  std::vector<fs::path>& secret_files;
};

void check_server_address(const std::string& text) {
  // A URL may hold a password, so this one is not shown.
  if (text.find_first_of("/@") != std::string::npos) {
    throw UsageError{"write HOST:PORT, not a URL; tls, user and password are keys of their own"};
  }
  const Address address = parse_address(text);
  if (address.port == 0 || address.host != printable(address.host) ||
      address.host.find_first_of("?#, ") != std::string::npos) {
    throw UsageError{quote(text) + " is not a server's HOST:PORT"};
  }
}

struct ServerEntry {
  Texts addresses;
  Access access;
};

/// "etcd" or "redis": only where it is, or a table.
ServerEntry read_server(const TomlTable& cluster, const std::string& name,
                        const SecretReader& secrets) {
  const bool is_etcd = name == "etcd";
  const auto addresses = [&](const TomlTable& table, const std::string& key) {
    Texts all = one_or_more(table, key, is_etcd ? R"("10.0.0.9:2379")" : R"("10.0.0.9:6379")");
    if (!is_etcd && all.size() > 1) table.refuse(key, "must be one address: that of the primary");
    blaming(table, key, [&] { std::ranges::for_each(all, check_server_address); });
    return all;
  };
  if (!cluster.is_table(name)) return {addresses(cluster, name)};
  const TomlTable table = cluster.table(name, "[cluster." + name + "]", "");
  Access access = secrets.access(table, "cluster." + name);
  table.require({"address"});
  if (is_etcd && !access.password.empty()) table.require({"user"});
  return {addresses(table, "address"), std::move(access)};
}

PostgresSettings read_postgres(const TomlTable& table, const SecretReader& secrets) {
  if (!table.has("postgres") && table.has("redis")) {
    table.refuse("redis",
                 "is no longer where a cluster keeps its data. Stop all nodes, add postgres = "
                 "\"postgresql://USER@HOST/DATABASE\" beside it, and run `sakia cluster migrate "
                 "--config FILE` once");
  }
  table.require({"postgres"});
  PostgresSettings settings{.folder = secrets.folder};
  if (!table.is_table("postgres")) table.read("postgres", settings.connection);
  if (settings.connection.empty()) {
    table.refuse("postgres", R"(must be such as "postgresql://USER@HOST/DATABASE")");
  }
  const auto files = blaming(table, "postgres",
                             [&] { return postgres::ConnectionString{settings}.secret_files(); });
  for (const fs::path& file : files) {
    if (std::error_code hidden; fs::exists(file, hidden)) secrets.secret_files.push_back(file);
  }
  return settings;
}

bool is_on_this_machine(const std::string& address) {
  return address.starts_with("127.") || address.starts_with("[::1]:") ||
         address.starts_with("localhost:");
}

void check_own_ports(const TomlTable& table, const ClusterSettings& settings) {
  const std::string& host = settings.control.host;
  if (!table.has("host") && !std::ranges::all_of(settings.etcd.endpoints, is_on_this_machine)) {
    table.refuse("host", "must be given: the IP address at which other nodes reach this one");
  }
  if (!settings.advertise.empty() && is_every_address(settings.advertise)) {
    table.refuse("advertise", "must be the one address at which other nodes reach this one");
  }
  if (settings.advertise.empty() && is_every_address(host)) {
    table.refuse("host",
                 "is every address of this machine, so \"advertise\" must say which one other "
                 "nodes use");
  }
  if (settings.tls && settings.is_insecure) {
    table.refuse("insecure", "cannot be true beside \"tls\"; keep one of them");
  }
  if (!settings.tls && !settings.is_insecure && !NumericAddress{settings.control}.is_loopback) {
    table.refuse("host",
                 "is beyond loopback, and without TLS whoever reaches it could read objects and "
                 "run code; set \"tls\" to a folder from `sakia cluster certs`, or set "
                 "insecure = true");
  }
  const std::uint16_t data = settings.data.port;
  const std::uint16_t calls = settings.calls.port;
  if (data != 0 && data == settings.control.port) table.refuse("data_port", "is named twice");
  if (calls != 0 && (calls == data || calls == settings.control.port)) {
    table.refuse("calls_port", "is named twice");
  }
}

void read_tuning(TableSource& source, ClusterSettings& settings) {
  source.read("forward_after", settings.forward_after, parse_duration);
  source.read("ride_size", settings.ride_size, size_within(0, 4 * limits::mib));
  source.read("overflow_size", settings.overflow_size, size_within(0, 8192 * limits::gib));
  source.read("follow_rate", settings.follow_rate,
              [](std::string_view text) { return parse_count(text, 0, 1'000'000'000); });
  source.read("short_call", settings.short_call, parse_duration);
  source.read("placement", settings.placement, placement::parse_policy);
  source.read("epoch", settings.epoch, [](std::string_view text) {
    const Duration epoch = parse_duration(text);
    if (epoch >= std::chrono::seconds{1}) return epoch;
    throw UsageError{"it must be at least 1s"};
  });
}

std::uint64_t parse_bandwidth(std::string_view text) {
  if (!text.ends_with("/s")) throw UsageError{R"(write bytes a second, such as "12500KB/s")"};
  text.remove_suffix(2);
  return size_within(1, 8192 * limits::gib)(text);
}

double read_speed(const TomlTable& table) {
  const Settings::Value value = table.setting("speed");
  const auto* whole = std::get_if<std::int64_t>(&value);
  const auto* fraction = std::get_if<double>(&value);
  const double speed =
      whole != nullptr ? static_cast<double>(*whole) : (fraction != nullptr ? *fraction : 0);
  if (speed >= 0.001 && speed <= 1000) return speed;
  table.refuse("speed", "must be a number from 0.001 to 1000, such as 2 for a node twice as fast");
}

void check_position(const TomlTable& table, ClusterSettings& settings) {
  if (table.has("speed")) settings.position.speed = read_speed(table);
  if (settings.position.parent == settings.node) table.refuse("parent", "must be another node");
  if (table.has("parent")) {
    table.require({"latency"});
    // An app's coordinator has all its data, and every durable write passes through it.
    if (!table.has("roles")) settings.is_coordinator = false;
    return;
  }
  for (const char* key : {"latency", "bandwidth"}) {
    if (table.has(key)) table.refuse(key, "is that of the link to a \"parent\", and there is none");
  }
}

}  // namespace

void check_cluster_tuning(const TomlTable& table) {
  for (const char* key : {"name", "node", "roles", "host", "advertise", "control_port", "data_port",
                          "calls_port", "tls", "insecure", "etcd", "postgres", "redis"}) {
    if (!table.has(key)) continue;
    table.refuse(key, "is set by `sakia cluster up`; remove it, or use `sakia serve`");
  }
  ClusterSettings settings;
  TableSource source{table};
  read_tuning(source, settings);
  source.finish();
}

ClusterSettings read_cluster(const TomlTable& table, const fs::path& folder,
                             std::vector<fs::path>& secret_files) {
  ClusterSettings settings;
  TableSource source{table};
  source.read("name", settings.name, parse_name);
  source.read("node", settings.node, parse_name);
  source.read("host", settings.control.host, parse_ip);
  settings.data.host = settings.calls.host = settings.control.host;
  source.read("advertise", settings.advertise, parse_ip);
  source.read("control_port", settings.control.port, parse_port);
  source.read("data_port", settings.data.port, parse_port);
  source.read("calls_port", settings.calls.port, parse_port);
  read_tuning(source, settings);
  source.read("parent", settings.position.parent, parse_name);
  source.read("storage", settings.position.storage, parse_size);
  source.read("latency", settings.position.latency, parse_duration);
  source.read("bandwidth", settings.position.bandwidth, parse_bandwidth);
  source.finish({"roles", "tls", "insecure", "etcd", "postgres", "redis", "speed"});
  table.require({"etcd"});
  if (!table.has("node")) settings.node = name_of_machine(table);
  if (table.has("roles")) read_roles(table, settings);
  check_position(table, settings);
  table.read("insecure", settings.is_insecure);

  const SecretReader secrets{folder, settings.node, secret_files};
  if (table.has("tls")) {
    const TlsFiles tls = secrets.tls(table, "cluster", {"authority", "certificate", "key"});
    settings.tls = NodeTlsFiles{tls.authority, tls.certificate, tls.key};
  }
  const ServerEntry etcd = read_server(table, "etcd", secrets);
  settings.etcd = {etcd.addresses, etcd.access};
  settings.postgres = read_postgres(table, secrets);
  if (table.has("redis")) {
    const ServerEntry redis = read_server(table, "redis", secrets);
    settings.redis_address = redis.addresses.front();
    settings.redis_access = redis.access;
  }
  check_own_ports(table, settings);
  return settings;
}

}  // namespace sakia::impl
