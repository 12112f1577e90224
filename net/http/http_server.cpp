#include "net/http/http_server.hpp"

#include "core/clock.hpp"
#include "core/log.hpp"
#include "net/http/http_connection.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <list>
#include <span>
#include <system_error>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

constexpr int events_per_poll = 128;
constexpr int accepts_per_poll = 64;
/// So many connections past the limit are told so. Further ones wait in the kernel's queue.
constexpr std::size_t most_refused = 512;
constexpr Duration accept_pause = 50ms;
/// Deadlines are looked for in all connections at once, and at most so often.
constexpr Duration sweep_interval = 50ms;

}  // namespace

class HttpServer::Impl {
 public:
  Impl(Fd listener, std::optional<TlsContext> tls, HttpLimits limits, HttpHandler& handler,
       std::function<void()> wake)
      : listener_{std::move(listener)},
        tls_{std::move(tls)},
        wake_{std::move(wake)},
        context_{limits, handler, std::make_shared<Mailbox>(wake_)} {
    watch(listener_.get(), EPOLLIN, nullptr);
  }

  ~Impl() { context_.mailbox->close(); }

  [[nodiscard]] int fd() const { return epoll_.get(); }

  bool poll() {
    std::array<epoll_event, events_per_poll> events;
    const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), 0);
    if (count <= 0) return false;
    context_.now = uptime();
    for (const epoll_event& event : std::span{events}.first(count)) {
      if (auto* client = static_cast<Client*>(event.data.ptr)) {
        client->on_events(event.events);
        schedule(*client);
      } else {
        accept();
      }
    }
    work();
    return true;
  }

  void work() {
    context_.now = uptime();
    advance_ready();
    deliver_letters();
    if (context_.now >= deadline()) sweep();
    advance_ready();
    if (!ready_.empty()) wake_();
  }

  [[nodiscard]] Duration deadline() const {
    return std::max(std::min(context_.first_deadline, accept_again_), next_sweep_);
  }

  void stop() {
    context_.now = uptime();
    deliver_letters();
    context_.is_stopping = true;
    unwatch(listener_.get());
    listener_ = {};
    accept_again_ = Duration::max();
    for (Client& client : clients_) {
      client.stop();
      schedule(client);
    }
    work();
  }

  [[nodiscard]] bool has_stopped() const { return context_.is_stopping && clients_.empty(); }

  [[nodiscard]] HttpStatistics statistics() const { return {clients_.size(), context_.responses}; }

 private:
  struct Client : HttpConnection {
    using HttpConnection::HttpConnection;

    std::list<Client>::iterator place;
    int socket = -1;
    bool is_refused = false;
    bool is_ready = false;
  };

  void watch(int fd, std::uint32_t events, Client* client) {
    epoll_event event{events, {client}};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
      throw_errno("cannot watch a socket");
    }
  }

  /// Closing is not enough, since a child process holds a copy until it has called `exec`.
  void unwatch(int fd) { ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

  void accept() {
    for (int i = 0; i < accepts_per_poll; ++i) {
      if (refused_count_ >= most_refused) return pause_accepting();
      Fd socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
      try {
        if (!socket && (errno == EAGAIN || errno == ECONNABORTED)) return;
        if (!socket) throw_errno("cannot accept a connection");
        add(std::move(socket));
        has_warned_ = false;
      } catch (const Error& error) {
        if (!std::exchange(has_warned_, true)) log(LogLevel::warn, error.what());
        return pause_accepting();
      }
    }
  }

  void add(Fd socket) {
    std::optional<HttpError> refusal;
    if (clients_.size() - refused_count_ >= context_.limits.connections) {
      refusal.emplace(503, std::to_string(context_.limits.connections) +
                               " connections are open, which is the limit (the server's setting "
                               "limits.connections)");
    }
    const int fd = socket.get();
    std::list<Client> added;
    Client& client = added.emplace_back(Transport{std::move(socket), tls_}, context_, refusal);
    watch(fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, &client);
    client.place = added.begin();
    client.socket = fd;
    client.is_refused = refusal.has_value();
    if (client.is_refused) ++refused_count_;
    clients_.splice(clients_.end(), added);
  }

  void pause_accepting() {
    unwatch(listener_.get());
    accept_again_ = context_.now + accept_pause;
  }

  void schedule(Client& client) {
    if (!std::exchange(client.is_ready, true)) ready_.push_back(&client);
  }

  /// The only place where clients are destroyed.
  void advance_ready() {
    std::erase_if(ready_, [this](Client* client) {
      client->is_ready = client->advance();
      if (!client->is_closed()) return !client->is_ready;
      if (client->is_refused) --refused_count_;
      unwatch(client->socket);
      clients_.erase(client->place);
      return true;
    });
  }

  void deliver_letters() {
    context_.mailbox->collect(letters_);
    for (Mailbox::Letter& letter : letters_) {
      auto* client = static_cast<Client*>(letter.exchange->connection.load());
      if (client == nullptr && std::holds_alternative<Mailbox::Resume>(letter.content)) {
        client = static_cast<Client*>(letter.exchange->sender);
      }
      if (client == nullptr) continue;
      std::visit([client](auto& content) { client->take(std::move(content)); }, letter.content);
      schedule(*client);
    }
    letters_.clear();
  }

  void sweep() {
    next_sweep_ = context_.now + sweep_interval;
    context_.first_deadline = Duration::max();
    for (Client& client : clients_) {
      if (client.deadline() <= context_.now) {
        client.on_deadline();
        schedule(client);
      }
      context_.first_deadline = std::min(context_.first_deadline, client.deadline());
    }
    if (accept_again_ > context_.now) return;
    epoll_event event{EPOLLIN, {nullptr}};
    const bool watches = ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, listener_.get(), &event) == 0;
    accept_again_ = watches ? Duration::max() : context_.now + accept_pause;
  }

  const Fd epoll_ = checked_fd(::epoll_create1(EPOLL_CLOEXEC), "cannot make an epoll instance");
  Fd listener_;
  const std::optional<TlsContext> tls_;
  const std::function<void()> wake_;
  HttpContext context_;
  std::list<Client> clients_;
  std::size_t refused_count_ = 0;
  std::vector<Client*> ready_;
  std::vector<Mailbox::Letter> letters_;
  Duration next_sweep_{};
  Duration accept_again_ = Duration::max();
  bool has_warned_ = false;
};

HttpServer::HttpServer(Fd listener, std::optional<TlsContext> tls, HttpLimits limits,
                       HttpHandler& handler, std::function<void()> wake)
    : impl_{std::make_unique<Impl>(std::move(listener), std::move(tls), limits, handler,
                                   std::move(wake))} {}

HttpServer::~HttpServer() = default;

int HttpServer::fd() const { return impl_->fd(); }

bool HttpServer::poll() { return impl_->poll(); }

void HttpServer::work() { impl_->work(); }

Duration HttpServer::deadline() const { return impl_->deadline(); }

void HttpServer::stop() { impl_->stop(); }

bool HttpServer::has_stopped() const { return impl_->has_stopped(); }

HttpStatistics HttpServer::statistics() const { return impl_->statistics(); }

}  // namespace sakia::impl
