#pragma once

#include "net/http/http_client.hpp"
#include "net/http/proxied_message.hpp"
#include "net/http/responder.hpp"

#include <memory>
#include <string>

namespace sakia::impl {

/// Passes one request on to an upstream, and its response back. Both bodies stream, each at the
/// pace of the slower side, and a caller who goes away closes the call. A subclass decides where it
/// goes and what follows a setback.
///
/// Server and client must share a thread, the only one that may use it. Its owner keeps it in a
/// `shared_ptr` until it `is_over`, and no longer than the client lives.
class ProxyCall : public std::enable_shared_from_this<ProxyCall>, private CallListener {
 public:
  ProxyCall(HttpClient& client, ProxiedRequest request, Responder responder);
  ProxyCall(const ProxyCall&) = delete;
  virtual ~ProxyCall() = default;

  /// Once. A body that can be kept is read before the first try.
  void begin();
  /// Ends the current try as if its connection had failed.
  void break_off(const std::string& cause);

  /// Whether a try is under way, with its response or still without.
  [[nodiscard]] bool is_trying() const { return call_ != nullptr; }
  [[nodiscard]] bool is_over() const { return has_answered_ && !is_trying(); }
  [[nodiscard]] bool has_answered() const { return has_answered_; }

 protected:
  // Each of these three must lead, now or later, to `try_at` or `answer`.
  virtual void on_ready() = 0;
  /// The try has failed before its response began.
  virtual void on_setback(const CallFailure& failure) = 0;
  /// The try has ended with a response that `passes` has turned down.
  virtual void on_turned_down(int status) = 0;
  [[nodiscard]] virtual bool passes(const ResponseHead& head) = 0;

  /// The response that `passes`, with its body to come from `source`, or else whole in `body`.
  virtual void on_response(const ResponseHead& /*head*/, HttpResponse response) {
    responder_.send(std::move(response));
  }
  /// Whether the caller gets the upstream's 1xx responses.
  [[nodiscard]] virtual bool passes_interims() const { return true; }
  /// It `is_over` now, or has been for a while.
  virtual void on_over() {}

  /// Makes it read a response of up to that size to its end before `on_response`. A larger one is a
  /// setback.
  void gather_response(std::uint64_t most) { most_gathered_ = most; }
  /// Whether another try could send all of the body.
  [[nodiscard]] bool is_body_at_hand() const { return request_.is_at_hand; }
  /// Whether that will still be so once all of it is sent.
  [[nodiscard]] bool will_keep_body() const {
    return request_.is_whole || (request_.body_size && *request_.body_size <= request_.most_kept);
  }
  /// Only while the body is at hand. `fields` are more lines for the head.
  void try_at(const Upstream& upstream, std::string_view fields = {});
  void answer(HttpResponse response);

 private:
  class Reader;
  class Source;

  void read_body();
  void take_request_piece(std::string_view piece);
  void take_request_end();
  void drop_call();

  void on_room() override;
  void on_interim(const ResponseHead& head) override;
  void on_head(const ResponseHead& head) override;
  void on_body(std::string_view piece) override;
  [[nodiscard]] bool is_full() const override;
  void on_end() override;
  void on_failure(const CallFailure& failure) override;

  HttpClient& client_;
  ProxiedRequest request_;
  const Responder responder_;
  CallPtr call_;

  bool is_gathering_ = false;  ///< The body, before the first try.
  bool is_reading_ = false;
  bool has_read_all_ = false;
  bool is_sending_ = false;  ///< The current try has been given all that was read.

  bool has_answered_ = false;  ///< Or the caller has gone.
  std::optional<std::uint64_t> most_gathered_;
  ResponseHead gathered_head_;
  bool has_received_all_ = false;
  std::string received_;  ///< Of the response's body, and not yet taken by the server.
};

}  // namespace sakia::impl
