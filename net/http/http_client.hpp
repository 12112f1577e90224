#pragma once

#include "net/http/http_call.hpp"

#include <list>
#include <map>
#include <string>
#include <vector>

namespace sakia::impl {

class Loop;

/// An HTTP/1.1 client on a loop, whose thread alone may use it. It keeps connections for later
/// calls, and never repeats a call.
class HttpClient {
 public:
  /// Connections that it keeps for each upstream.
  static constexpr std::size_t most_idle = 256;

  explicit HttpClient(Loop& loop);
  ~HttpClient();

  /// `listener` must live as long as the call. Throws `Error` if it cannot begin to connect.
  [[nodiscard]] CallPtr start(const Upstream& upstream, const CallHead& head,
                              CallListener& listener);

 private:
  struct Connection;

  Connection* take_idle(const std::string& key, Duration most_idle_time);
  void run(Connection& connection);
  bool join_pool(Connection& connection);
  void leave_pool(Connection& connection);

  Loop& loop_;
  std::list<Connection> connections_;
  /// Idle connections, by upstream. No pool is empty, and its last was used last.
  std::map<std::string, std::vector<Connection*>> pools_;
  std::vector<char> buffer_;  ///< For all reads.
};

}  // namespace sakia::impl
