#include "sdk/client/endpoint_list.hpp"

#include "core/clock.hpp"
#include "sdk/client/transfer.hpp"

#include <algorithm>

namespace sakia::impl::remote {
namespace {

constexpr std::size_t most_addresses = 100;
constexpr Duration silence_before_probe = std::chrono::seconds{2};

}  // namespace

EndpointList::EndpointList(const ClientOptions& options, OptionNames names) {
  const std::vector<std::string> addresses = server_addresses(options, names);
  if (addresses.size() > most_addresses) {
    throw UsageError{"a client takes at most " + std::to_string(most_addresses) + " addresses"};
  }
  for (const std::string& address : addresses) entries_.emplace_back(address, options, names);
  const auto has_tls = [](const Entry& entry) { return entry.endpoint.has_tls(); };
  if (std::ranges::none_of(entries_, has_tls)) return;
  for (const Entry& entry : entries_) {
    if (has_tls(entry) || entry.endpoint.is_loopback()) continue;
    throw UsageError{entry.endpoint.url() +
                     " would get the token without TLS, unlike another address; write https://"};
  }
}

std::optional<TransientFailure> EndpointList::probe(std::size_t index) {
  auto failure = Transfer{}.probe(at(index));
  Entry& entry = entries_.at(index);
  (failure ? entry.failed_at : entry.answered_at) = uptime();
  return failure;
}

bool EndpointList::is_alive(std::size_t index, Duration quiet_since) {
  const Entry& entry = entries_.at(index);
  const Duration last_sign = std::max(quiet_since, entry.answered_at.load());
  if (uptime() - last_sign < silence_before_probe) return true;
  return entry.failed_at.load() <= last_sign && !probe(index);
}

}  // namespace sakia::impl::remote
