#include "net/http/http_server.hpp"

#include "core/clock.hpp"
#include "net/acceptor.hpp"
#include "net/http/http_connection.hpp"
#include "net/inbox.hpp"

#include <list>
#include <utility>

namespace sakia::impl {

class HttpServer::Impl {
 public:
  Impl(Loop& loop, Fd listener, std::optional<TlsContext> tls, HttpLimits limits,
       HttpHandler& handler)
      : inbox_{std::make_shared<Inbox>(loop)},
        context_{loop, std::move(tls), limits, handler,
                 std::make_shared<Mailbox>([this] { inbox_->post([this] { deliver(); }); })} {
    acceptor_.emplace(loop, std::move(listener), "",
                      Acceptor::Calls{[this] { return refused_count_ < most_refused; },
                                      [this](Fd socket) { add(std::move(socket)); }});
  }

  ~Impl() {
    context_.mailbox->close();
    inbox_->close();
  }

  void stop() {
    deliver();
    context_.is_stopping = true;
    acceptor_.reset();
    for (Client& client : clients_) {
      client.stop();
      client.ask_for_turn();
    }
  }

  [[nodiscard]] bool has_stopped() const { return context_.is_stopping && clients_.empty(); }

  [[nodiscard]] HttpStatistics statistics() const { return {clients_.size(), context_.responses}; }

 private:
  /// So many connections past the limit are told so. Further ones wait in the kernel's queue.
  static constexpr std::size_t most_refused = 512;

  struct Client final : HttpConnection {
    Client(Impl& server, Fd socket, const std::optional<HttpError>& refusal)
        : HttpConnection{std::move(socket), server.context_, refusal},
          server{server},
          is_refused{refusal.has_value()} {}

    void on_closed() override {
      if (is_refused) --server.refused_count_;
      server.clients_.erase(place);
    }

    Impl& server;
    const bool is_refused;
    std::list<Client>::iterator place;
  };

  void add(Fd socket) {
    std::optional<HttpError> refusal;
    if (clients_.size() - refused_count_ >= context_.limits.connections) {
      refusal.emplace(503, std::to_string(context_.limits.connections) +
                               " connections are open, which is the limit (the server's setting "
                               "limits.connections)");
    }
    context_.now = uptime();
    const auto place = clients_.emplace(clients_.end(), *this, std::move(socket), refusal);
    place->place = place;
    if (refusal) ++refused_count_;
  }

  /// Hands what responders have sent to its connections.
  void deliver() {
    context_.now = uptime();
    context_.mailbox->collect(messages_);
    for (Mailbox::Message& message : messages_) {
      HttpConnection* client = message.exchange->connection;
      if (client == nullptr && std::holds_alternative<Mailbox::Resume>(message.content)) {
        client = message.exchange->sender;
      }
      if (client == nullptr) continue;
      std::visit([client](auto& content) { client->take(std::move(content)); }, message.content);
      client->ask_for_turn();
    }
    messages_.clear();
  }

  const std::shared_ptr<Inbox> inbox_;
  HttpContext context_;
  std::list<Client> clients_;
  std::size_t refused_count_ = 0;
  std::vector<Mailbox::Message> messages_;
  std::optional<Acceptor> acceptor_;
};

HttpServer::HttpServer(Loop& loop, Fd listener, std::optional<TlsContext> tls, HttpLimits limits,
                       HttpHandler& handler)
    : impl_{std::make_unique<Impl>(loop, std::move(listener), std::move(tls), limits, handler)} {}

HttpServer::~HttpServer() = default;

void HttpServer::stop() { impl_->stop(); }

bool HttpServer::has_stopped() const { return impl_->has_stopped(); }

HttpStatistics HttpServer::statistics() const { return impl_->statistics(); }

}  // namespace sakia::impl
