#pragma once

#include <sakia/error.hpp>
#include "net/access/access.hpp"

#include <hiredis/hiredis.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace sakia::impl::redis {

using Reply = std::unique_ptr<redisReply, void (*)(void*)>;

inline std::string_view text_of(const redisReply& reply) { return {reply.str, reply.len}; }

/// The connection is of no more use, but another may work.
class Interrupted : public Error {
 public:
  using Error::Error;
};

/// One connection. hiredis speaks the protocol; libcurl carries the bytes, since Debian 12's
/// hiredis has no TLS. Deadlines are values of `uptime`. Calls throw `Interrupted`, and come from
/// one thread at a time.
class Connection {
 public:
  Connection(const std::string& address, const Access& access, Duration deadline);

  /// If it throws, Redis has not got the whole command and will never run it.
  void send(std::span<const std::string_view> command, Duration deadline);
  /// An error from Redis is a reply like any other.
  Reply receive(Duration deadline);
  Reply call(std::initializer_list<std::string_view> command, Duration deadline);

  /// Whether it is known to be closed. Call it while no reply is due.
  bool is_closed();

 private:
  void await(short events, Duration deadline) const;

  CurlHandle curl_;
  int socket_ = -1;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_{redisReaderCreate(),
                                                               redisReaderFree};
  std::string buffer_ = std::string(std::size_t{256} << 10, '\0');
};

}  // namespace sakia::impl::redis
