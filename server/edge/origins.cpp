#include "server/edge/origins.hpp"

namespace sakia::impl {
namespace {

constexpr Duration address_time = std::chrono::seconds{30};
constexpr Duration failed_look_time = std::chrono::seconds{1};

}  // namespace

Origins::Origins(const EdgeSettings& settings, HttpClient& client, std::shared_ptr<Inbox> inbox)
    : settings_{settings}, client_{client}, inbox_{std::move(inbox)} {
  if (settings.origin_authority) trust_ = TlsContext::trusting(settings.origin_authority);
}

void Origins::find(const OriginUrl& origin, Found found) {
  const std::string server = origin.server();
  if (settings_.origins && !settings_.origins->contains(server)) {
    return found(std::make_shared<Place>(Place{{}, "the server's setting edge.origins lacks it"}));
  }
  Entry& entry = entries_[server];
  if (uptime() >= entry.fresh_until && !std::exchange(entry.is_looking, true)) {
    look_up(origin.host, server);
  }
  if (entry.is_looking && entry.place->addresses.empty()) {
    return entry.waiting.push_back(std::move(found));
  }
  found(entry.place);
}

void Origins::look_up(const std::string& host, const std::string& server) {
  lookers_.post([this, host, server] {
    std::vector<std::string> addresses;
    std::string trouble;
    try {
      addresses = look_up_host(host);
    } catch (const Error& error) {
      trouble = error.what();
    }
    inbox_->post([this, server, addresses, trouble] {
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
