#include "executor/zygote_output.hpp"

#include "core/threads.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <chrono>
#include <utility>

namespace sakia::impl {

ZygoteOutput::ZygoteOutput(std::string app, SecretsPtr secrets)
    : app_{std::move(app)},
      reader_{std::move(secrets)},
      stop_{checked_fd(::eventfd(0, EFD_CLOEXEC), "cannot make an eventfd")},
      thread_{start_thread([this] { run(); })} {}

ZygoteOutput::~ZygoteOutput() {
  ::eventfd_write(stop_.get(), 1);
  thread_.join();
}

void ZygoteOutput::run() {
  const LogContext context{.app = app_};
  std::array<pollfd, 2> events{{{stop_.get(), POLLIN, 0}, {reader_.fd(), POLLIN, 0}}};
  while (events[0].revents == 0 && !reader_.is_closed()) {
    const bool has_read = reader_.read();
    reader_.log_lines(context);
    // The pause ends early at a stop, since the node's loop may be waiting in the destructor.
    const auto pause =
        std::chrono::ceil<std::chrono::milliseconds>(reader_.rests_until() - uptime());
    if (pause.count() > 0) ::poll(events.data(), 1, static_cast<int>(pause.count()));
    ::poll(events.data(), events.size(), has_read ? 0 : -1);
  }
  reader_.log_rest(context);
}

}  // namespace sakia::impl
