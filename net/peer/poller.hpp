#pragma once

#include "core/clock.hpp"
#include "core/fd.hpp"

#include <sys/epoll.h>

#include <cstdint>
#include <span>
#include <vector>

namespace sakia::impl {

/// Edge-triggered epoll, for one thread. Sockets go by tags that are never used twice, since an
/// event can outlive its socket.
class Poller {
 public:
  using Tag = std::uint64_t;

  Poller();

  /// Until the socket is closed. Throws `Error`.
  Tag watch(int socket);
  /// All that has happened, once something has or `uptime` reaches `until`. Valid until the next
  /// call. The tag is `data.u64`.
  std::span<const epoll_event> wait(Duration until);
  /// Ends a `wait`, or the next one, with an event that has no socket's tag. Any thread may call
  /// it.
  void wake() const;

  /// Readable while `wait` has something.
  [[nodiscard]] int fd() const { return epoll_.get(); }

 private:
  Tag add(int fd, std::uint32_t events);

  const Fd epoll_;
  const Fd wake_;
  Tag last_tag_ = 0;
  std::vector<epoll_event> events_;
};

}  // namespace sakia::impl
