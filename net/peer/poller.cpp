#include "net/peer/poller.hpp"

#include <sys/eventfd.h>

#include <algorithm>

namespace sakia::impl {

Poller::Poller()
    : epoll_{checked_fd(::epoll_create1(EPOLL_CLOEXEC), "cannot make an epoll instance")},
      wake_{checked_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot make an eventfd")},
      events_(16) {
  add(wake_.get(), EPOLLIN);
}

Poller::Tag Poller::watch(int socket) { return add(socket, EPOLLIN | EPOLLOUT | EPOLLRDHUP); }

Poller::Tag Poller::add(int fd, std::uint32_t events) {
  epoll_event event{events | EPOLLET, {.u64 = ++last_tag_}};
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
    throw_errno("cannot watch a socket");
  }
  return last_tag_;
}

std::span<const epoll_event> Poller::wait(Duration until) {
  using std::chrono::milliseconds;
  int timeout = -1;
  if (until != Duration::max()) {
    const Duration left = std::clamp<Duration>(until - uptime(), {}, std::chrono::hours{1});
    timeout = static_cast<int>(std::chrono::ceil<milliseconds>(left).count());
  }
  for (std::size_t count = 0;; timeout = 0) {
    const int more = ::epoll_wait(epoll_.get(), events_.data() + count,
                                  static_cast<int>(events_.size() - count), timeout);
    if (more < 0) continue;  // A signal, or the process was stopped.
    count += more;
    if (count < events_.size()) return std::span{events_}.first(count);
    events_.resize(2 * count);
  }
}

void Poller::wake() const { ::eventfd_write(wake_.get(), 1); }

}  // namespace sakia::impl
