// How answers get to a server's thread from any other.
#pragma once

#include "net/http/http_message.hpp"

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <variant>
#include <vector>

namespace sakia::impl {

class HttpConnection;
class Mailbox;
class Responder;

/// Sees a request's body and response, and may take the request over. Called on the server's
/// thread.
class ResponseInterceptor {
 public:
  virtual ~ResponseInterceptor() = default;

  /// Each piece that the body's reader is given.
  virtual void on_body(std::string_view piece) = 0;
  /// If it does, the response is dropped, and `responder` may ask for what is left of the body.
  virtual bool takes_over(const HttpResponse& response, const Responder& responder) = 0;
};

/// One request, from its head to its response.
struct Exchange {
  std::shared_ptr<Mailbox> mailbox;
  std::atomic<HttpConnection*> connection;  ///< Null once it is answered or abandoned.
  // Only the server's thread uses these.
  HttpConnection* sender = nullptr;  ///< While a response with a source is on its way.
  std::function<void()> on_abandon;
  std::unique_ptr<ResponseInterceptor> interceptor;
};

/// What responders have sent and the server has not yet taken. Thread-safe.
class Mailbox {
 public:
  struct Resume {};
  /// A 1xx response.
  struct Interim {
    int status = 0;
    std::string fields;  ///< Whole lines.
  };
  struct Message {
    std::shared_ptr<Exchange> exchange;
    std::variant<HttpResponse, std::unique_ptr<BodyReader>, Resume, Interim> content;
  };

  /// `wake` is called, under a lock, when a message comes to an empty box.
  explicit Mailbox(std::function<void()> wake) : wake_{std::move(wake)} {}

  void post(Message message) {
    const std::lock_guard lock{mutex_};
    if (!wake_) return;
    messages_.push_back(std::move(message));
    if (messages_.size() == 1) wake_();
  }

  /// Swaps its messages with those of `empty`.
  void collect(std::vector<Message>& empty) {
    const std::lock_guard lock{mutex_};
    messages_.swap(empty);
  }

  /// Drops all messages, now and later.
  void close() {
    std::vector<Message> dropped;
    const std::lock_guard lock{mutex_};
    messages_.swap(dropped);
    wake_ = nullptr;
  }

 private:
  std::mutex mutex_;
  std::function<void()> wake_;
  std::vector<Message> messages_;
};

/// Answers one request. Any thread may use it or a copy, also after the client or the server has
/// gone, when it does nothing.
class Responder {
 public:
  explicit Responder(std::shared_ptr<Exchange> exchange) : exchange_{std::move(exchange)} {}

  /// Only the first counts. A body that has not been read is discarded.
  void send(HttpResponse response) const {
    exchange_->mailbox->post({exchange_, std::move(response)});
  }

  /// Before `send`. A client of HTTP/1.0, or one that has not read the earlier ones, gets none.
  void send_interim(Mailbox::Interim interim) const {
    exchange_->mailbox->post({exchange_, std::move(interim)});
  }

  /// Asks for the body, once, which a client with `Expect: 100-continue` waits for. The reader is
  /// called on the server's thread.
  void read_body(std::unique_ptr<BodyReader> reader) const {
    exchange_->mailbox->post({exchange_, std::move(reader)});
  }

  /// The body's reader has room again, or the response's source has news.
  void resume() const { exchange_->mailbox->post({exchange_, Mailbox::Resume{}}); }

  [[nodiscard]] bool is_awaited() const { return exchange_->connection != nullptr; }

  /// Only on the server's thread, where `action` runs if the client goes away unanswered.
  void on_abandon(std::function<void()> action) const { exchange_->on_abandon = std::move(action); }
  /// Only within `on_request`, in place of all other calls: moves the request and its connection to
  /// that server of the `HttpServerGroup`, whose handler gets it afresh. The connection stays
  /// there. If that server takes none, or is this one, or the request has had
  /// `HttpLimits::most_moves`, it does nothing and gives false.
  [[nodiscard]] bool move_to(std::size_t sibling) const;

  /// Only on the server's thread.
  void intercept(std::unique_ptr<ResponseInterceptor> interceptor) const {
    exchange_->interceptor = std::move(interceptor);
  }

 private:
  std::shared_ptr<Exchange> exchange_;
};

/// What a server serves. Calls come on the server's thread, and must not block.
class HttpHandler {
 public:
  /// A request's head has come. The connection waits until `responder` is used, or this throws.
  virtual void on_request(const HttpRequest& request, const Responder& responder) = 0;
  /// The response for what it or a body's reader threw, or for the server's own `HttpError`.
  virtual HttpResponse explain(const std::exception& error) = 0;

 protected:
  ~HttpHandler() = default;
};

}  // namespace sakia::impl
