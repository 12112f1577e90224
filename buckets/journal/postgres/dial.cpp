#include "buckets/journal/postgres/dial.hpp"

#include "core/clock.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <span>
#include <utility>

namespace sakia::impl::postgres {
namespace {

/// Once one host takes writes, the others have so long to show that they do too.
constexpr Duration time_for_other_hosts = std::chrono::milliseconds{250};
/// PostgreSQL keeps 63 bytes of an `application_name`, and the label must be among them.
constexpr std::size_t longest_own_name = 40;
constexpr std::size_t most_addresses = 16;  ///< Of one host.

/// The making of one connection.
class Attempt {
 public:
  Attempt(ConnectionString::Options options, const std::string& label) {
    std::string& name = options.try_emplace("application_name", "sakia").first->second;
    name = printable(name).substr(0, longest_own_name) + ' ' + label;
    const OptionArrays arrays{options};
    handle_.reset(PQconnectStartParams(arrays.keywords.data(), arrays.values.data(), 0));
    if (PQstatus(handle_.get()) == CONNECTION_BAD) state_ = PGRES_POLLING_FAILED;
    // Only then does a failure tell its SQLSTATE.
    PQsetErrorVerbosity(handle_.get(), PQERRORS_VERBOSE);
    const auto on_notice = [](void*, const char* text) { log(LogLevel::warn, one_line(text)); };
    PQsetNoticeProcessor(handle_.get(), on_notice, nullptr);
  }

  [[nodiscard]] bool is_open() const { return state_ == PGRES_POLLING_OK; }
  [[nodiscard]] bool has_ended() const { return is_open() || state_ == PGRES_POLLING_FAILED; }

  [[nodiscard]] pollfd wish() const {
    const short events = state_ == PGRES_POLLING_READING ? POLLIN : POLLOUT;
    return {has_ended() ? -1 : PQsocket(handle_.get()), events, 0};
  }
  void go_on() { state_ = PQconnectPoll(handle_.get()); }

  /// Whether the role, its password or the database is wrong.
  [[nodiscard]] bool is_refused() const {
    if (state_ != PGRES_POLLING_FAILED) return false;
    const std::string_view error = PQerrorMessage(handle_.get());
    const auto has = [&](const char* state) { return error.find(state) != std::string_view::npos; };
    return PQconnectionNeedsPassword(handle_.get()) != 0 || has(" 28000: ") || has(" 28P01: ") ||
           has(" 3D000: ") || has(" 42501: ");
  }

  [[nodiscard]] std::string failure() const {
    if (!has_ended()) return "it does not answer";
    const std::string error = error_of(handle_.get());
    constexpr std::string_view end_of_address = " failed: ";
    const auto at = error.find(end_of_address);
    return at == std::string::npos ? error : error.substr(at + end_of_address.size());
  }

  [[nodiscard]] Handle take() { return std::move(handle_); }

 private:
  Handle handle_{nullptr, PQfinish};
  PostgresPollingStatusType state_ = PGRES_POLLING_WRITING;
};

void await_attempts(std::vector<Attempt>& attempts, Duration end) {
  while (!std::ranges::all_of(attempts, &Attempt::has_ended)) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(end - uptime()).count();
    if (left <= 0) return;
    std::vector<pollfd> sockets;
    for (const Attempt& attempt : attempts) sockets.push_back(attempt.wish());
    ::poll(sockets.data(), sockets.size(), static_cast<int>(left));
    for (std::size_t i = 0; i < attempts.size(); ++i) {
      if (sockets[i].revents == 0) continue;
      attempts[i].go_on();
      if (attempts[i].is_open()) end = std::min(end, uptime() + time_for_other_hosts);
    }
  }
}

/// One host's share of the attempts.
struct HostAttempts {
  std::size_t first = 0;
  std::vector<std::string> addresses{};  ///< One for each attempt.
  std::string look_up_failure{};
};

/// libpq would try a name's addresses in turn, with no limit for each. A socket has the address "".
std::vector<std::string> addresses_of(const ConnectionString::Options& options,
                                      const LookUpHost& look_up) {
  const std::string& name = options.at("host");
  const std::string& given = options.at("hostaddr");
  if (!given.empty() || name.empty() || name.starts_with('/') || name.starts_with('@')) {
    return {given};
  }
  std::vector<std::string> addresses;
  for (std::string& address : look_up(name)) {
    if (addresses.size() < most_addresses && std::ranges::count(addresses, address) == 0) {
      addresses.push_back(std::move(address));
    }
  }
  return addresses;
}

[[noreturn]] void throw_failures(const ConnectionString& target,
                                 std::span<const HostAttempts> hosts,
                                 std::span<const Attempt> attempts) {
  std::string failures;
  bool are_all_refused = true;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    const auto own = attempts.subspan(hosts[i].first, hosts[i].addresses.size());
    if (i > 0) failures += "; ";
    if (hosts.size() > 1) failures += target.hosts()[i].name + ": ";
    failures += hosts[i].look_up_failure;
    for (std::size_t j = 0; j < own.size(); ++j) {
      if (j > 0) failures += "; ";
      if (own.size() > 1) failures += "at " + hosts[i].addresses[j] + ", ";
      failures += own[j].failure();
    }
    // A server need not listen on all of its host's addresses.
    are_all_refused &= std::ranges::any_of(own, &Attempt::is_refused);
  }
  // A standby that is still being set up may refuse a login that the next primary will take.
  if (are_all_refused) {
    throw Error{"cannot use " + target.name() +
                ": check the role, the password and the database: " + failures};
  }
  throw Interrupted{failures};
}

}  // namespace

std::vector<Handle> dial(const ConnectionString& target, const std::string& label, Duration limit,
                         const LookUpHost& look_up) {
  std::vector<HostAttempts> hosts;
  std::vector<Attempt> attempts;
  for (const auto& host : target.hosts()) {
    HostAttempts& own = hosts.emplace_back();
    own.first = attempts.size();
    try {
      own.addresses = addresses_of(host.options, look_up);
    } catch (const Error& error) {
      own.look_up_failure = error.what();
    }
    for (const std::string& address : own.addresses) {
      // `host` stays, for the certificate and the file of passwords.
      ConnectionString::Options options = host.options;
      options["hostaddr"] = address;
      attempts.emplace_back(std::move(options), label);
    }
  }
  await_attempts(attempts, uptime() + limit);

  std::vector<Handle> open;
  for (Attempt& attempt : attempts) {
    if (attempt.is_open()) open.push_back(attempt.take());
  }
  if (open.empty()) throw_failures(target, hosts, attempts);
  return open;
}

}  // namespace sakia::impl::postgres
