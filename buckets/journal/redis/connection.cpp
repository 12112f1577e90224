#include "buckets/journal/redis/connection.hpp"

#include "core/clock.hpp"

#include <curl/curl.h>
#include <poll.h>

#include <array>
#include <vector>

namespace sakia::impl::redis {

Connection::Connection(const std::string& address, const Access& access, Duration deadline)
    : curl_{make_curl_handle(address, "", access, deadline - uptime())} {
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(curl_.get(), CURLOPT_CONNECT_ONLY, 1L);
  curl_easy_setopt(curl_.get(), CURLOPT_SSL_ENABLE_ALPN, 0L);
  curl_easy_setopt(curl_.get(), CURLOPT_ERRORBUFFER, reason.data());
  const CURLcode status = curl_easy_perform(curl_.get());
  curl_easy_setopt(curl_.get(), CURLOPT_ERRORBUFFER, nullptr);
  if (status != CURLE_OK) {
    throw Interrupted{reason[0] != 0 ? reason.data() : curl_easy_strerror(status)};
  }
  curl_easy_getinfo(curl_.get(), CURLINFO_ACTIVESOCKET, &socket_);
}

void Connection::send(std::span<const std::string_view> command, Duration deadline) {
  std::vector<const char*> words;
  std::vector<std::size_t> sizes;
  for (const std::string_view word : command) {
    words.push_back(word.empty() ? "" : word.data());
    sizes.push_back(word.size());
  }
  char* formatted = nullptr;
  const int size = redisFormatCommandArgv(&formatted, static_cast<int>(words.size()), words.data(),
                                          sizes.data());
  if (size < 0) throw std::bad_alloc{};
  const std::unique_ptr<char, void (*)(char*)> owner{formatted, redisFreeCommand};
  for (std::string_view rest{formatted, static_cast<std::size_t>(size)}; !rest.empty();) {
    std::size_t sent = 0;
    const CURLcode status = curl_easy_send(curl_.get(), rest.data(), rest.size(), &sent);
    if (status == CURLE_AGAIN) {
      await(POLLOUT, deadline);
    } else if (status != CURLE_OK) {
      throw Interrupted{"the connection broke"};
    }
    rest.remove_prefix(sent);
  }
}

Reply Connection::receive(Duration deadline) {
  while (true) {
    void* reply = nullptr;
    if (redisReaderGetReply(reader_.get(), &reply) != REDIS_OK) {
      throw Interrupted{"it does not answer as Redis does"};
    }
    if (reply != nullptr) return {static_cast<redisReply*>(reply), freeReplyObject};
    std::size_t size = 0;
    const CURLcode status = curl_easy_recv(curl_.get(), buffer_.data(), buffer_.size(), &size);
    if (status == CURLE_AGAIN) {
      await(POLLIN, deadline);
    } else if (status != CURLE_OK || size == 0) {
      throw Interrupted{"it closed the connection"};
    } else {
      redisReaderFeed(reader_.get(), buffer_.data(), size);
    }
  }
}

Reply Connection::call(std::initializer_list<std::string_view> command, Duration deadline) {
  send({command.begin(), command.size()}, deadline);
  return receive(deadline);
}

bool Connection::is_closed() {
  std::size_t size = 0;
  return curl_easy_recv(curl_.get(), buffer_.data(), 1, &size) != CURLE_AGAIN;
}

void Connection::await(short events, Duration deadline) const {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - uptime()).count();
  pollfd wanted{.fd = socket_, .events = events};
  if (left <= 0 || ::poll(&wanted, 1, static_cast<int>(left)) == 0) {
    throw Interrupted{"it does not answer"};
  }
}

}  // namespace sakia::impl::redis
