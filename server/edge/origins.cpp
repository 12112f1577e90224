#include "server/edge/origins.hpp"

#include <sakia/error.hpp>

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr Duration address_time = std::chrono::seconds{30};
constexpr Duration failed_look_time = std::chrono::seconds{1};

bool is_named_in(const EdgeSettings& settings, const OriginUrl& origin) {
  return std::ranges::any_of(settings.allowed_origins, [&](const OriginUrl& one) {
    return one.has_tls == origin.has_tls && one.host == origin.host && one.port == origin.port;
  });
}

/// Calls go only to the addresses that this gives, so a name cannot change after the check. It may
/// block. Throws `Error`.
std::vector<std::string> addresses_of(const OriginUrl& origin, bool may_be_private) {
  std::vector<std::string> addresses = look_up_host(origin.host);
  if (may_be_private || addresses.empty()) return addresses;
  const std::string first = addresses.front();
  std::erase_if(addresses, [](const std::string& text) {
    const auto address = IpAddress::parse(text);
    return !address || !address->is_public();
  });
  if (!addresses.empty()) return addresses;
  throw Error{"its address " + first + " is not public; to let apps reach it, start the server " +
              "with --allow-origin " + origin.server()};
}

}  // namespace

Origins::Origins(const EdgeSettings& settings, HttpClient& client, std::shared_ptr<Inbox> inbox)
    : settings_{settings}, client_{client}, inbox_{std::move(inbox)} {
  if (settings.origin_authority) trust_ = TlsContext::trusting(settings.origin_authority);
}

void Origins::find(const OriginUrl& origin, Found found) {
  const std::string server = origin.server();
  if (!settings_.allows_public_origins && !is_named_in(settings_, origin)) {
    return found(std::make_shared<Place>(Place{{}, "the server's setting edge.origins lacks it"}));
  }
  Entry& entry = entries_[server];
  if (uptime() >= entry.fresh_until && !std::exchange(entry.is_looking, true)) {
    look_up(origin);
  }
  if (entry.is_looking && entry.place->addresses.empty()) {
    return entry.waiting.push_back(std::move(found));
  }
  found(entry.place);
}

void Origins::look_up(const OriginUrl& origin) {
  lookers_.post([this, origin] {
    std::vector<std::string> addresses;
    std::string trouble;
    try {
      addresses = addresses_of(origin, is_named_in(settings_, origin));
    } catch (const Error& error) {
      trouble = error.what();
    }
    inbox_->post([this, server = origin.server(), addresses, trouble] {
      Entry& entry = entries_.at(server);
      entry.is_looking = false;
      entry.fresh_until = uptime() + (addresses.empty() ? failed_look_time : address_time);
      entry.place->trouble = trouble;
      if (!addresses.empty()) entry.place->addresses = addresses;
      for (const Found& found : std::exchange(entry.waiting, {})) found(entry.place);
    });
  });
}

Upstream Origins::upstream_of(const OriginUrl& origin, const Place& place) {
  if (origin.has_tls && !trust_) trust_ = TlsContext::trusting({});
  return {.address = {place.addresses[place.preferred % place.addresses.size()], origin.port},
          .tls = origin.has_tls ? trust_ : std::nullopt,
          .server_name = origin.host,
          .silence = settings_.timeout};
}

}  // namespace sakia::impl
