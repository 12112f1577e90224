#include "cli/cluster/redis/connection.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <curl/curl.h>
#include <poll.h>

#include <array>
#include <chrono>
#include <new>
#include <vector>

namespace sakia::impl::redis {
namespace {

constexpr std::chrono::milliseconds longest_silence = std::chrono::seconds{30};

}  // namespace

Connection::Connection(const std::string& address, const Access& access)
    : address_{address}, curl_{make_curl_handle(address, "", access, longest_silence)} {
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(curl_.get(), CURLOPT_CONNECT_ONLY, 1L);
  curl_easy_setopt(curl_.get(), CURLOPT_SSL_ENABLE_ALPN, 0L);
  curl_easy_setopt(curl_.get(), CURLOPT_ERRORBUFFER, reason.data());
  const CURLcode status = curl_easy_perform(curl_.get());
  curl_easy_setopt(curl_.get(), CURLOPT_ERRORBUFFER, nullptr);
  if (status != CURLE_OK) fail(reason[0] != 0 ? reason.data() : curl_easy_strerror(status));
  curl_easy_getinfo(curl_.get(), CURLINFO_ACTIVESOCKET, &socket_);
  if (access.user.empty() && access.password.empty()) return;
  call({"AUTH", access.user.empty() ? "default" : access.user, access.password});
}

Reply Connection::call(std::span<const std::string_view> command) {
  send(command);
  Reply reply = receive();
  if (reply->type != REDIS_REPLY_ERROR) return reply;
  const std::string said = one_line(text_of(*reply));
  const bool is_about_login = said.starts_with("NOAUTH") || said.starts_with("WRONGPASS");
  fail(is_about_login ? "check the user and the password: " + said : said);
}

void Connection::fail(const std::string& reason) const {
  throw Error{"cannot read Redis at " + printable(address_) + ": " + reason};
}

void Connection::send(std::span<const std::string_view> command) {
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
      await(POLLOUT);
    } else if (status != CURLE_OK) {
      fail("the connection broke");
    }
    rest.remove_prefix(sent);
  }
}

Reply Connection::receive() {
  while (true) {
    void* reply = nullptr;
    if (redisReaderGetReply(reader_.get(), &reply) != REDIS_OK) {
      fail("it does not answer as Redis does");
    }
    if (reply != nullptr) return {static_cast<redisReply*>(reply), freeReplyObject};
    std::size_t size = 0;
    const CURLcode status = curl_easy_recv(curl_.get(), buffer_.data(), buffer_.size(), &size);
    if (status == CURLE_AGAIN) {
      await(POLLIN);
    } else if (status != CURLE_OK || size == 0) {
      fail("it closed the connection");
    } else {
      redisReaderFeed(reader_.get(), buffer_.data(), size);
    }
  }
}

void Connection::await(short events) const {
  pollfd wanted{.fd = socket_, .events = events};
  if (::poll(&wanted, 1, static_cast<int>(longest_silence.count())) == 0) {
    fail("it does not answer");
  }
}

}  // namespace sakia::impl::redis
