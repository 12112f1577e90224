#include "net/http/http_client.hpp"

#include "core/clock.hpp"
#include "net/http/client_connection.hpp"

#include <utility>

namespace sakia::impl {

struct HttpClient::Connection final : ClientConnection {
  Connection(HttpClient& client, const Upstream& upstream, std::string key)
      : ClientConnection{client.loop_, upstream}, client{client}, key{std::move(key)} {}

  void take_turn() override { client.run(*this); }

  HttpClient& client;
  const std::string key;
  std::list<Connection>::iterator place;
  bool is_pooled = false;
};

HttpClient::HttpClient(Loop& loop) : loop_{loop}, buffer_(128 * limits::kib) {}

HttpClient::~HttpClient() = default;

CallPtr HttpClient::start(const Upstream& upstream, const CallHead& head, CallListener& listener) {
  std::string key = to_string(upstream.address);
  if (upstream.tls) key.append("/").append(upstream.server_name);
  Connection* connection = take_idle(key, upstream.most_idle_time);
  if (connection == nullptr) {
    connection = &connections_.emplace_front(*this, upstream, std::move(key));
    connection->place = connections_.begin();
  }
  connection->start(upstream, head, listener);
  return CallPtr{connection};
}

/// Null if there is none that has been idle for less than that.
HttpClient::Connection* HttpClient::take_idle(const std::string& key, Duration most_idle_time) {
  const auto pool = pools_.find(key);
  if (pool == pools_.end()) return nullptr;
  Connection& connection = *pool->second.back();
  leave_pool(connection);
  if (most_idle_time == Duration::max() || uptime() - connection.idle_since() < most_idle_time) {
    return &connection;
  }
  connection.close();
  return nullptr;
}

/// The only place where a connection is destroyed.
void HttpClient::run(Connection& connection) {
  connection.advance(buffer_);
  const bool is_spare = connection.is_idle() && !connection.is_pooled && !join_pool(connection);
  if (!is_spare && !connection.is_finished()) return;
  leave_pool(connection);
  connections_.erase(connection.place);
}

bool HttpClient::join_pool(Connection& connection) {
  std::vector<Connection*>& pool = pools_[connection.key];
  connection.is_pooled = pool.size() < most_idle;
  if (connection.is_pooled) pool.push_back(&connection);
  return connection.is_pooled;
}

void HttpClient::leave_pool(Connection& connection) {
  if (!std::exchange(connection.is_pooled, false)) return;
  const auto pool = pools_.find(connection.key);
  std::erase(pool->second, &connection);
  if (pool->second.empty()) pools_.erase(pool);
}

}  // namespace sakia::impl
