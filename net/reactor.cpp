#include "net/reactor.hpp"

#include <sakia/error.hpp>

#include <sys/eventfd.h>
#include <boost/asio/posix/stream_descriptor.hpp>

#include <chrono>

namespace sakia::impl {

struct Reactor::Watch {
  explicit Watch(boost::asio::io_context& context) : descriptor{context} {}
  ~Watch() { descriptor.release(); }

  boost::asio::posix::stream_descriptor descriptor;
  std::function<void()> on_readable;
};

Reactor::Reactor() try
    : wake_{checked_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot make an eventfd")} {
  watch(wake_.get(), nullptr);
} catch (const boost::system::system_error& error) {
  throw Error{"cannot make an event loop: " + error.code().message()};
}

void Reactor::watch(int fd, std::function<void()> on_readable) {
  unwatch(fd);
  const auto watch = std::make_shared<Watch>(context_);
  // Asio registers it edge-triggered, and `run_one` returns on each event even if nothing waits
  // for it. So an eventfd that only wakes the loop need never be read.
  boost::system::error_code error;
  watch->descriptor.assign(fd, error);
  if (error) throw Error{"cannot watch a file: " + error.message()};
  watches_.emplace(fd, watch);
  watch->on_readable = std::move(on_readable);
  if (watch->on_readable) await_readable(watch);
}

void Reactor::await_readable(const std::shared_ptr<Watch>& watch) {
  watch->descriptor.async_wait(boost::asio::posix::descriptor_base::wait_read,
                               [this, weak = std::weak_ptr{watch}](const auto& error) {
                                 if (!error) readable_.push_back(weak);
                               });
}

void Reactor::call_readable() {
  for (const std::weak_ptr<Watch>& weak : readable_) {
    // The function may end any watch, this one too, and then close its descriptor.
    if (weak.expired()) continue;
    const std::function on_readable = weak.lock()->on_readable;
    on_readable();
    if (const auto watch = weak.lock()) await_readable(watch);
  }
  readable_.clear();
}

bool Reactor::poll() {
  const bool any = context_.poll() > 0;
  call_readable();
  return any;
}

void Reactor::sleep(std::optional<Duration> limit) {
  if (limit) wake_within(*limit);
  do {
    was_timer_replaced_ = false;
    context_.run_one();
  } while (was_timer_replaced_);  // Then that was no event.
  call_readable();
}

/// Setting the timer takes a system call, so one that is set for an earlier time stays.
void Reactor::wake_within(Duration limit) {
  constexpr std::chrono::microseconds slack{50};
  const auto time = std::chrono::steady_clock::now() + limit;
  if (std::exchange(is_timer_set_, true) && timer_.expiry() <= time + slack) return;
  timer_.expires_at(time);
  timer_.async_wait([this](const auto& cancelled) {
    was_timer_replaced_ = static_cast<bool>(cancelled);
    if (!cancelled) is_timer_set_ = false;
  });
}

/// Not by `asio::post`, which wakes the loop while it still holds a lock that the loop needs.
void Reactor::wake() const { ::eventfd_write(wake_.get(), 1); }

}  // namespace sakia::impl
