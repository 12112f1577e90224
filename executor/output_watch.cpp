#include "executor/output_watch.hpp"

#include <linux/aio_abi.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <utility>

namespace sakia::impl {

void unbuffer_standard_streams() {
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  // These have buffers of their own after `sync_with_stdio(false)`.
  std::cout << std::unitbuf;
  std::clog << std::unitbuf;
}

OutputWatch::OutputWatch(Fd read_end, const Fd& write_end) : pipe_{std::move(read_end)} {
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    if (::dup2(write_end.get(), stream) < 0) throw_errno("cannot redirect the output");
  }
  if (::syscall(SYS_io_setup, 1, &ring_) == 0) poll();
}

void OutputWatch::reset() {
  if (!is_polling_) return;
  io_event completed{};
  ::syscall(SYS_io_getevents, ring_, 0, 1, &completed, nullptr);
  poll();
}

void OutputWatch::poll() {
  iocb request{.aio_lio_opcode = IOCB_CMD_POLL,
               .aio_fildes = static_cast<std::uint32_t>(pipe_.get()),
               .aio_buf = POLLIN};
  iocb* requests = &request;
  is_polling_ = ::syscall(SYS_io_submit, ring_, 1, &requests) == 1;
}

}  // namespace sakia::impl
