#include "executor/buffer_sharers.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>

namespace sakia::impl {

void BufferSharers::before_fork() {
  forget_ended();
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
    has_lost_count_ = true;
    return;
  }
  read_ends_.emplace_back(ends[0]);
  write_end_ = Fd{ends[1]};
}

void BufferSharers::forget_ended() {
  std::erase_if(read_ends_, [](const Fd& end) {
    pollfd asked{end.get(), 0, 0};
    return ::poll(&asked, 1, 0) > 0 && (asked.revents & POLLHUP) != 0;
  });
}

}  // namespace sakia::impl
