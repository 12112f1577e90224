#include "net/acceptor.hpp"

#include <sakia/error.hpp>
#include "core/log.hpp"

#include <sys/socket.h>

#include <cerrno>
#include <utility>

namespace sakia::impl {

Acceptor::Acceptor(Loop& loop, Fd listener, std::string log_prefix, Calls calls)
    : loop_{loop},
      listener_{std::move(listener)},
      log_prefix_{std::move(log_prefix)},
      calls_{std::move(calls)} {
  loop_.watch(listener_.get(), this);
  loop_.add(*this);
  loop_.spin_on_descriptors();
}

Acceptor::~Acceptor() {
  loop_.unwatch(listener_.get());
  loop_.remove(*this);
}

void Acceptor::on_readable() try {
  constexpr int accepts_per_turn = 64;
  for (int i = 0; i < accepts_per_turn; ++i) {
    if (!calls_.has_room()) return pause();
    // Asio's `accept` cannot set close-on-exec, so a starting executor could inherit the socket.
    Fd socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (!socket && (errno == EAGAIN || errno == ECONNABORTED)) return;
    if (!socket) throw_errno("cannot accept a connection");
    calls_.take(std::move(socket));
    has_warned_ = false;
  }
} catch (const Error& error) {
  if (!std::exchange(has_warned_, true)) log(LogLevel::warn, log_prefix_ + error.what());
  pause();
}

void Acceptor::pause() {
  loop_.unwatch(listener_.get());
  alarm = loop_.now() + std::chrono::milliseconds{20};
}

void Acceptor::on_alarm() {
  try {
    loop_.watch(listener_.get(), this);
  } catch (const Error&) {
    pause();
  }
}

}  // namespace sakia::impl
