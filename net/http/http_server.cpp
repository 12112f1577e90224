#include "net/http/http_server.hpp"

#include "core/clock.hpp"
#include "core/log.hpp"
#include "net/acceptor.hpp"
#include "net/http/http_connection.hpp"
#include "net/inbox.hpp"

#include <list>
#include <utility>
#include <variant>

namespace sakia::impl {

/// A connection on its way to a sibling.
struct HttpServerGroup::Arrival {
  std::variant<Fd, MovingConnection> connection;
  Counted load;
  Counted admission;
};

class HttpServer::Impl {
  using Arrival = HttpServerGroup::Arrival;
  using Counted = HttpServerGroup::Counted;

 public:
  Impl(Loop& loop, std::shared_ptr<HttpServerGroup> group, std::size_t index, Fd listener,
       std::optional<TlsContext> tls, HttpLimits limits, HttpHandler& handler)
      : group_{std::move(group)},
        index_{index},
        inbox_{std::make_shared<Inbox>(loop)},
        context_{loop, std::move(tls), limits, handler,
                 std::make_shared<Mailbox>([this] { inbox_->post([this] { deliver(); }); })} {
    loop.spin_on_descriptors();
    if (listener) {
      acceptor_.emplace(loop, std::move(listener), "",
                        Acceptor::Calls{[this] { return refused_count_ < most_refused; },
                                        [this](Fd socket) { accept(std::move(socket)); }});
    }
    group_->open(index_, [this](std::shared_ptr<Arrival> arrival) { receive(std::move(arrival)); });
  }

  ~Impl() {
    group_->leave(index_);
    context_.mailbox->close();
    inbox_->close();
  }

  void stop() {
    deliver();
    context_.is_stopping = true;
    group_->close(index_);
    acceptor_.reset();
    for (Client& client : clients_) {
      client.stop();
      client.ask_for_turn();
    }
  }

  [[nodiscard]] bool has_stopped() const {
    return context_.is_stopping && clients_.empty() && group_->load_of(index_) == 0;
  }

  [[nodiscard]] HttpStatistics statistics() const { return {clients_.size(), context_.responses}; }

 private:
  /// So many connections past the limit are told so. Further ones wait in the kernel's queue.
  static constexpr std::size_t most_refused = 512;

  struct Client final : HttpConnection {
    Client(Impl& server, Fd socket, const std::optional<HttpError>& refusal)
        : HttpConnection{std::move(socket), server.context_, refusal}, server{server} {}
    Client(Impl& server, MovingConnection moving)
        : HttpConnection{std::move(moving), server.context_}, server{server} {}

    void on_closed() override {
      if (!admission) --server.refused_count_;
      server.clients_.erase(place);
    }

    bool reserve(std::size_t sibling) override {
      Counted there = sibling == server.index_ ? nullptr : server.group_->reserve(sibling);
      if (!there) return false;
      load = std::move(there);
      destination = sibling;
      return true;
    }

    void on_moved(MovingConnection moving) override {
      server.send(destination, {std::move(moving), std::move(load), std::move(admission)});
      server.clients_.erase(place);
    }

    Impl& server;
    Counted load;  ///< These two are null if it is refused.
    Counted admission;
    std::size_t destination = 0;
    std::list<Client>::iterator place;
  };

  template <class... Arguments>
  Client& add(Arguments&&... arguments) {
    context_.now = uptime();
    const auto place =
        clients_.emplace(clients_.end(), *this, std::forward<Arguments>(arguments)...);
    place->place = place;
    return *place;
  }

  void accept(Fd socket) {
    if (group_->admitted_ >= context_.limits.connections) {
      add(std::move(socket),
          HttpError{503, std::to_string(context_.limits.connections) +
                             " connections are open, which is the limit (the server's setting "
                             "limits.connections)"});
      ++refused_count_;
      return;
    }
    const std::size_t sibling = group_->least_loaded();
    Arrival arrival{std::move(socket), group_->reserve(sibling),
                    HttpServerGroup::count_in(group_->admitted_)};
    if (arrival.load && sibling != index_) return send(sibling, std::move(arrival));
    if (!arrival.load) arrival.load = group_->reserve(index_);  // That one has just stopped.
    adopt(arrival);
  }

  void send(std::size_t sibling, Arrival arrival) {
    group_->send(sibling, std::make_shared<Arrival>(std::move(arrival)));
  }

  void adopt(Arrival& arrival) {
    auto* moving = std::get_if<MovingConnection>(&arrival.connection);
    Client& client = moving != nullptr
                         ? add(std::move(*moving))
                         : add(std::get<Fd>(std::move(arrival.connection)), std::nullopt);
    client.load = std::move(arrival.load);
    client.admission = std::move(arrival.admission);
    if (context_.is_stopping) client.stop();
  }

  /// From a sibling's thread.
  void receive(std::shared_ptr<Arrival> arrival) {
    inbox_->post([this, arrival = std::move(arrival)] {
      try {
        adopt(*arrival);
      } catch (const Error& error) {
        log(LogLevel::warn, error.what());
      }
    });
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

  const std::shared_ptr<HttpServerGroup> group_;
  const std::size_t index_;
  const std::shared_ptr<Inbox> inbox_;
  HttpContext context_;
  std::list<Client> clients_;
  std::size_t refused_count_ = 0;
  std::vector<Mailbox::Message> messages_;
  std::optional<Acceptor> acceptor_;
};

HttpServer::HttpServer(Loop& loop, Fd listener, std::optional<TlsContext> tls, HttpLimits limits,
                       HttpHandler& handler)
    : HttpServer(loop, std::make_shared<HttpServerGroup>(1), 0, std::move(listener), std::move(tls),
                 limits, handler) {}

HttpServer::HttpServer(Loop& loop, std::shared_ptr<HttpServerGroup> group, std::size_t index,
                       Fd listener, std::optional<TlsContext> tls, HttpLimits limits,
                       HttpHandler& handler)
    : impl_{std::make_unique<Impl>(loop, std::move(group), index, std::move(listener),
                                   std::move(tls), limits, handler)} {}

HttpServer::~HttpServer() = default;

void HttpServer::stop() { impl_->stop(); }

bool HttpServer::has_stopped() const { return impl_->has_stopped(); }

HttpStatistics HttpServer::statistics() const { return impl_->statistics(); }

}  // namespace sakia::impl
