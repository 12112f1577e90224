#include "net/http/http_client.hpp"

#include <sakia/error.hpp>
#include "core/clock.hpp"
#include "core/text.hpp"
#include "net/http/client_connection.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <list>
#include <map>
#include <span>
#include <utility>
#include <vector>

namespace sakia::impl {
namespace {

void break_if_unreachable(const Fd& socket, Duration time) {
  const int probe_seconds = 1;
  const auto milliseconds = static_cast<unsigned>(time / std::chrono::milliseconds{1});
  for (const int option : {TCP_KEEPIDLE, TCP_KEEPINTVL}) {
    ::setsockopt(socket.get(), IPPROTO_TCP, option, &probe_seconds, sizeof probe_seconds);
  }
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds);
}

Fd begin_connecting(const Upstream& upstream) {
  const Address& address = upstream.address;
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const std::string port = std::to_string(address.port);
  if (::getaddrinfo(address.host.c_str(), port.c_str(), &hints, &found) != 0) {
    throw Error{quote(address.host) + " is not an IP address"};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner{found, ::freeaddrinfo};
  Fd socket = checked_fd(::socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                         "cannot make a socket");
  const int on = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(socket.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  if (upstream.unreachable_after) break_if_unreachable(socket, *upstream.unreachable_after);
  if (::connect(socket.get(), found->ai_addr, found->ai_addrlen) != 0 && errno != EINPROGRESS) {
    throw_errno("cannot connect");
  }
  return socket;
}

}  // namespace

class HttpClient::Impl {
 public:
  explicit Impl(std::function<void()> wake) : wake_{std::move(wake)} {}

  CallPtr start(const Upstream& upstream, const CallHead& head, CallListener& listener) {
    std::string key = to_string(upstream.address);
    if (upstream.tls) key.append("/").append(upstream.server_name);
    Link* kept = take_kept(key, upstream.most_idle_time);
    Link& link = kept != nullptr ? *kept : connect(upstream, std::move(key));
    link.start(upstream, head, listener);
    return CallPtr{&link};
  }

  [[nodiscard]] int fd() const { return epoll_.get(); }

  void poll() {
    std::array<epoll_event, 128> events;
    const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), 0);
    is_working_ = true;
    for (const epoll_event& event : std::span{events}.first(std::max(count, 0))) {
      auto& link = *static_cast<Link*>(event.data.ptr);
      link.on_events(event.events);
      schedule(link);
    }
    work();
  }

  void work() {
    is_working_ = true;
    const Duration now = uptime();
    if (now >= deadline()) sweep(now);
    turn_.swap(ready_);
    for (Link* link : turn_) advance(*link, now);
    turn_.clear();
    is_working_ = false;
    if (!ready_.empty()) wake_();
  }

  [[nodiscard]] Duration deadline() const { return std::max(first_deadline_, next_sweep_); }
  [[nodiscard]] std::size_t connections() const { return links_.size(); }

 private:
  struct Link final : ClientConnection {
    Link(Transport transport, Impl& client)
        : ClientConnection{std::move(transport)}, client{client} {}
    void ask_for_turn() override { client.schedule(*this); }

    Impl& client;
    std::list<Link>::iterator place;
    std::string key;
    int socket = -1;
    bool is_ready = false;
    bool is_pooled = false;
  };

  /// Deadlines are looked for in all connections at once, and at most so often.
  static constexpr Duration sweep_pause = std::chrono::milliseconds{50};

  /// Null if there is none that has been idle for less than that.
  Link* take_kept(const std::string& key, Duration most_idle_time) {
    const auto pool = pools_.find(key);
    if (pool == pools_.end()) return nullptr;
    Link& link = *pool->second.back();
    leave_pool(link);
    if (most_idle_time == Duration::max() || uptime() - link.idle_since() < most_idle_time) {
      return &link;
    }
    link.close();
    return nullptr;
  }

  Link& connect(const Upstream& upstream, std::string key) {
    Fd socket = begin_connecting(upstream);
    const int fd = socket.get();
    std::list<Link> added;
    Link& link =
        added.emplace_back(Transport{std::move(socket), upstream.tls, upstream.server_name}, *this);
    epoll_event event{EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {&link}};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
      throw_errno("cannot watch a socket");
    }
    link.place = added.begin();
    link.key = std::move(key);
    link.socket = fd;
    links_.splice(links_.end(), added);
    return link;
  }

  void schedule(Link& link) {
    if (std::exchange(link.is_ready, true)) return;
    ready_.push_back(&link);
    if (!is_working_) wake_();
  }

  /// The only place where links are destroyed.
  void advance(Link& link, Duration now) {
    link.is_ready = false;
    if (link.advance(buffer_, now)) schedule(link);
    const bool is_spare = link.is_idle() && !link.is_pooled && !join_pool(link);
    if (!is_spare && !link.is_finished()) {
      first_deadline_ = std::min(first_deadline_, link.deadline());
      return;
    }
    leave_pool(link);
    if (link.is_ready) std::erase(ready_, &link);
    // Closing is not enough, since a child process holds a copy until it has called `exec`.
    ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, link.socket, nullptr);
    links_.erase(link.place);
  }

  bool join_pool(Link& link) {
    std::vector<Link*>& pool = pools_[link.key];
    link.is_pooled = pool.size() < most_idle;
    if (link.is_pooled) pool.push_back(&link);
    return link.is_pooled;
  }

  void leave_pool(Link& link) {
    if (!std::exchange(link.is_pooled, false)) return;
    const auto pool = pools_.find(link.key);
    std::erase(pool->second, &link);
    if (pool->second.empty()) pools_.erase(pool);
  }

  void sweep(Duration now) {
    next_sweep_ = now + sweep_pause;
    first_deadline_ = Duration::max();
    for (Link& link : links_) {
      if (link.deadline() <= now) {
        schedule(link);
      } else {
        first_deadline_ = std::min(first_deadline_, link.deadline());
      }
    }
  }

  const Fd epoll_ = checked_fd(::epoll_create1(EPOLL_CLOEXEC), "cannot make an epoll instance");
  const std::function<void()> wake_;
  std::list<Link> links_;
  std::map<std::string, std::vector<Link*>> pools_;  ///< None is empty. The last was used last.
  std::vector<Link*> ready_;
  std::vector<Link*> turn_;
  std::vector<char> buffer_ = std::vector<char>(128 * limits::kib);
  Duration first_deadline_ = Duration::max();
  Duration next_sweep_{};
  bool is_working_ = false;
};

HttpClient::HttpClient(std::function<void()> wake)
    : impl_{std::make_unique<Impl>(std::move(wake))} {}

HttpClient::~HttpClient() = default;

CallPtr HttpClient::start(const Upstream& upstream, const CallHead& head, CallListener& listener) {
  return impl_->start(upstream, head, listener);
}

int HttpClient::fd() const { return impl_->fd(); }

void HttpClient::poll() { impl_->poll(); }

void HttpClient::work() { impl_->work(); }

Duration HttpClient::deadline() const { return impl_->deadline(); }

std::size_t HttpClient::connections() const { return impl_->connections(); }

}  // namespace sakia::impl
