#pragma once

#include "sdk/client/endpoint.hpp"
#include "sdk/client/exchange.hpp"

#include <curl/curl.h>

#include <array>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>

namespace sakia::impl::remote {

/// A curl handle, which makes one try of an exchange at a time and keeps its connection between
/// them. Not thread-safe.
class Transfer {
 public:
  Transfer();
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  /// Is asked about once a second whether a try goes on, with the `uptime` of its last byte.
  using IsAlive = std::function<bool(Duration quiet_since)>;

  /// Sets `handle` up. The first two arguments must live until `conclude`.
  void prepare(const Endpoint& endpoint, const Exchange& exchange, IsAlive is_alive);
  [[nodiscard]] CURL* handle() const { return handle_.get(); }
  /// Once curl has performed it. Throws what the upload or the sink threw, and for failures that
  /// no further try may follow.
  std::variant<Response, TransientFailure> conclude(CURLcode code);

  /// Asks for `/healthz`, with no token, and waits a few seconds for any answer.
  std::optional<TransientFailure> probe(const Endpoint& endpoint);

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle(), option, value);
  }
  /// Starts anew, with what it takes to reach that path. Gives the token that may go there.
  std::string aim(const Endpoint& endpoint, const std::string& path);
  void add_header(const std::string& line);
  void set_body();
  [[nodiscard]] long status() const;
  [[nodiscard]] TransientFailure token_refusal() const;
  /// For an answer that is not a Sakia server's.
  [[nodiscard]] TransientFailure foreign_answer() const;
  [[nodiscard]] TransientFailure setback_of(CURLcode code) const;

  static std::size_t on_read(char* into, std::size_t, std::size_t size, void* self);
  static std::size_t on_write(char* bytes, std::size_t, std::size_t size, void* self);
  static int on_seek(void* self, curl_off_t offset, int origin);
  static int on_progress(void* self, curl_off_t, curl_off_t received, curl_off_t, curl_off_t sent);

  std::array<char, CURL_ERROR_SIZE> cause_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> connect_to_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> handle_;

  const Endpoint* endpoint_ = nullptr;
  const Exchange* exchange_ = nullptr;
  std::string token_;  ///< That this try has sent.
  std::string body_;
  std::uint64_t received_ = 0;
  IsAlive is_alive_;
  curl_off_t moved_ = 0;  ///< Bytes in both directions, as of `quiet_since_`.
  Duration quiet_since_{};
  std::exception_ptr thrown_;  ///< It cannot pass through curl.
};

}  // namespace sakia::impl::remote
