#pragma once

#include "net/access/access.hpp"

#include <hiredis/hiredis.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace sakia::impl::redis {

using Reply = std::unique_ptr<redisReply, void (*)(void*)>;

/// Empty for a reply that is no text.
inline std::string_view text_of(const redisReply& reply) { return {reply.str, reply.len}; }
inline std::span<redisReply*> items_of(const redisReply& reply) {
  return {reply.element, reply.elements};
}

/// One connection. hiredis speaks the protocol; libcurl carries the bytes, since Debian 12's
/// hiredis has no TLS. Calls block, and throw `Error`.
class Connection {
 public:
  /// It logs in, if `access` has a user or a password.
  Connection(const std::string& address, const Access& access);

  /// An error from Redis is thrown too.
  Reply call(std::span<const std::string_view> command);
  Reply call(std::initializer_list<std::string_view> command) {
    return call(std::span{command.begin(), command.size()});
  }

  [[noreturn]] void fail(const std::string& reason) const;

 private:
  void send(std::span<const std::string_view> command);
  Reply receive();
  void await(short events) const;

  std::string address_;
  CurlHandle curl_;
  int socket_ = -1;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_{redisReaderCreate(),
                                                               redisReaderFree};
  std::string buffer_ = std::string(std::size_t{256} << 10, '\0');
};

}  // namespace sakia::impl::redis
