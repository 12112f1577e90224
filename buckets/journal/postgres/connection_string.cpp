#include "buckets/journal/postgres/connection_string.hpp"

#include "core/text.hpp"

#include <libpq-fe.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

namespace sakia::impl::postgres {
namespace {

using Options = ConnectionString::Options;
using OptionList = std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)>;

constexpr std::size_t most_hosts = 16;
constexpr const char* escape_advice =
    "in a URI, write the characters @ / : ? % of a password as %40 %2F %3A %3F %25";

Options options_in(const OptionList& list) {
  Options options;
  for (const PQconninfoOption* one = list.get(); one != nullptr && one->keyword != nullptr; ++one) {
    if (one->val != nullptr && *one->val != '\0') options[one->keyword] = one->val;
  }
  return options;
}

std::vector<std::string> list_in(const Options& options, const std::string& keyword) {
  const auto found = options.find(keyword);
  if (found == options.end()) return {};
  const std::string text = found->second + ',';
  std::vector<std::string> items;
  for (std::string_view rest = text; !rest.empty();) items.emplace_back(take_until(rest, ','));
  return items;
}

/// Part of a password that was not escaped ends up in one of these, which messages show.
void check_for_stray_password(const Options& options, bool is_uri) {
  const auto has_at = [](const std::string& text) {
    return !text.starts_with('/') && text.find('@', 1) != std::string::npos;
  };
  const auto is_no_port = [](const std::string& text) {
    return text.size() > 5 || text.find_first_not_of("0123456789") != std::string::npos ||
           (!text.empty() && (std::stoi(text) == 0 || std::stoi(text) > 65535));
  };
  if (std::ranges::any_of(list_in(options, "port"), is_no_port)) {
    throw UsageError{std::string{"a port must be a number from 1 to 65535; "} + escape_advice};
  }
  if (std::ranges::any_of(list_in(options, "host"), has_at) ||
      (is_uri && std::ranges::any_of(list_in(options, "dbname"), has_at))) {
    throw UsageError{std::string{"the host or the database has an @ in it; "} + escape_advice};
  }
}

Options parse_options(const PostgresSettings& settings) {
  const std::string& text = settings.connection;
  // libpq's own error may repeat the whole string.
  const OptionList list{PQconninfoParse(text.c_str(), nullptr), PQconninfoFree};
  if (!list || text.find('\0') != std::string::npos) {
    throw UsageError{
        std::string{"write a libpq connection string with known parameters, such as "
                    "\"postgresql://USER@HOST:5432/DATABASE\" or \"host=HOST dbname=DATABASE\"; "} +
        escape_advice};
  }
  Options options = options_in(list);
  check_for_stray_password(options, text.starts_with("postgres"));
  for (const char* keyword :
       {"passfile", "sslcert", "sslkey", "sslrootcert", "sslcrl", "sslcrldir"}) {
    const auto file = options.find(keyword);
    if (file == options.end() || file->second == "system") continue;
    // A key with a colon in its name is that of an engine.
    if (file->second.find(':') == std::string::npos) file->second = settings.folder / file->second;
  }
  return options;
}

/// libpq adds its defaults only when it begins to connect. So this begins, with a wrong value in
/// the option that libpq checks last, and nothing is sent.
Options with_defaults(Options options) {
  const std::string marker = "only-looking";
  options["target_session_attrs"] = marker;
  const OptionArrays arrays{options};
  const std::unique_ptr<PGconn, void (*)(PGconn*)> unused{
      PQconnectStartParams(arrays.keywords.data(), arrays.values.data(), 0), PQfinish};
  std::string_view error = PQerrorMessage(unused.get());
  if (error.find(marker) == std::string_view::npos) {
    throw UsageError{one_line(take_until(error, '\n'))};
  }
  options = options_in({PQconninfo(unused.get()), PQconninfoFree});
  options["target_session_attrs"] = "read-write";
  return options;
}

std::filesystem::path home_for_libpq() {
  if (const char* home = std::getenv("HOME"); home != nullptr && *home != '\0') return home;
  std::array<char, 4096> buffer{};
  passwd entry{};
  passwd* found = nullptr;
  ::getpwuid_r(::geteuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_dir : "/";
}

}  // namespace

ConnectionString::ConnectionString(const PostgresSettings& settings) {
  Options options = with_defaults(parse_options(settings));
  // So that a router forgets no idle connection, and a dead one is found.
  options.try_emplace("keepalives_idle", "10");
  options.try_emplace("keepalives_interval", "5");
  options.try_emplace("keepalives_count", "3");
  const auto names = list_in(options, "host");
  const auto addresses = list_in(options, "hostaddr");
  const auto ports = list_in(options, "port");
  const std::size_t count = std::max({names.size(), addresses.size(), std::size_t{1}});
  if (count > most_hosts) throw UsageError{"name at most " + counted(most_hosts, "host")};
  for (std::size_t i = 0; i < count; ++i) {
    const auto own = [i](const std::vector<std::string>& all) {
      return all.empty() ? std::string{} : all.at(std::min(i, all.size() - 1));
    };
    options["host"] = own(names);
    options["hostaddr"] = own(addresses);
    options["port"] = own(ports).empty() ? "5432" : own(ports);
    std::string name = own(names).empty() ? own(addresses) : own(names);
    if (name.find(':') != std::string::npos) name = '[' + name + ']';
    name = (name.empty() ? "its default socket" : printable(name)) + ':' + options["port"];
    name_ += (i == 0 ? "PostgreSQL at " : ",") + name;
    hosts_.push_back({std::move(name), options});
  }
}

std::vector<std::filesystem::path> ConnectionString::secret_files() const {
  const std::filesystem::path home = home_for_libpq();
  std::vector files{home / ".pgpass", home / ".pg_service.conf",
                    home / ".postgresql/postgresql.key"};
  const Options& options = hosts_.front().options;
  for (const char* keyword : {"passfile", "sslkey"}) {
    if (options.contains(keyword)) files.emplace_back(options.at(keyword));
  }
  if (const char* file = std::getenv("PGSERVICEFILE")) files.emplace_back(file);
  const char* folder = std::getenv("PGSYSCONFDIR");
  files.push_back(std::filesystem::path{folder != nullptr ? folder : "/etc/postgresql-common"} /
                  "pg_service.conf");
  return files;
}

OptionArrays::OptionArrays(const ConnectionString::Options& options) {
  for (const auto& [keyword, value] : options) {
    keywords.push_back(keyword.c_str());
    values.push_back(value.c_str());
  }
  keywords.push_back(nullptr);
  values.push_back(nullptr);
}

}  // namespace sakia::impl::postgres
