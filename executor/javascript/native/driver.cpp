#include "executor/javascript/native/driver.hpp"

#include <sakia/error.hpp>
#include "core/clock.hpp"
#include "executor/javascript/native/calls.hpp"
#include "executor/javascript/native/values.hpp"
#include "executor/packet.hpp"
#include "executor/process_start.hpp"
#include "executor/watched_calls.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

namespace sakia::impl::javascript {
namespace {

/// Of attempts in a row. Then timers, sockets and the collector's tasks get a turn.
constexpr Duration turn_length = std::chrono::milliseconds{1};

}  // namespace

template <void (Driver::*Step)(), class Handle>
void Driver::on_event(Handle* handle) noexcept {
  try {
    (static_cast<Driver*>(handle->data)->*Step)();
  } catch (const std::exception& error) {
    abandon_executor(error);
  }
}

template <void (Driver::*Step)()>
void Driver::watch(uv_poll_t& poll, int socket) {
  poll.data = this;
  const auto on_readable = [](uv_poll_t* handle, int, int) { on_event<Step>(handle); };
  if (uv_poll_init(loop_, &poll, socket) != 0 ||
      uv_poll_start(&poll, UV_READABLE, on_readable) != 0) {
    throw Error{"cannot watch a socket"};
  }
  ::fcntl(socket, F_SETFL, 0);  // libuv has made it non-blocking.
}

Driver::Driver(napi_env env, const Setup& setup, napi_value run) : env_{env}, setup_{setup} {
  check(napi_create_reference(env, run, 1, &run_));
  check(napi_get_uv_event_loop(env, &loop_));
  next_turn_.data = this;
  uv_idle_init(loop_, &next_turn_);
  watch<&Driver::become_executor>(zygote_, launcher_socket_fd);
  watch_calls();
  ::prctl(PR_SET_NAME, "sakia-spare");
  send_packet(launcher_socket_fd, {Packet::Kind::loaded});
}

void Driver::become_executor() {
  auto spawn = receive_packet(launcher_socket_fd);
  if (!spawn) ::_exit(0);
  if (spawn->fds.size() != 3) throw Error{"too many open files"};
  uv_poll_stop(&zygote_);
  ::prctl(PR_SET_NAME, "sakia-executor");
  auto& fds = spawn->fds;
  executor_.emplace(setup_, ChannelFds{std::move(fds[0]), std::move(fds[1]), std::move(fds[2])});
  watch<&Driver::wake>(node_, executor_->socket());
  drive();
}

void Driver::wake() {
  char ignored = 0;  // Other packets come only to a call that waits for them.
  if (::recv(executor_->socket(), &ignored, 1, MSG_DONTWAIT) == 0) ::_exit(0);
  drive();
}

void Driver::drive() {
  for (const Duration turn_end = uptime() + turn_length; phase_ != Phase::running;) {
    if (phase_ == Phase::settled) {
      close_attempt();
      uv_ref(reinterpret_cast<uv_handle_t*>(&node_));
      phase_ = executor_->end(status_) ? Phase::received : Phase::idle;
    }
    if (phase_ == Phase::idle && !executor_->has_work()) break;
    if (uptime() > turn_end) return drive_in_next_turn();
    if (phase_ == Phase::received || executor_->receive()) begin();
  }
  uv_idle_stop(&next_turn_);
}

void Driver::begin() {
  const auto attempt = executor_->begin();
  phase_ = attempt ? Phase::running : Phase::settled;
  status_ = attempt ? SAKIA_OK : SAKIA_FATAL;
  if (!attempt) return;
  open_attempt(*executor_, *attempt);
  uv_unref(reinterpret_cast<uv_handle_t*>(&node_));

  napi_handle_scope scope = nullptr;
  napi_value global = nullptr;
  napi_value run = nullptr;
  std::array<napi_value, 4> arguments{};
  check(napi_open_handle_scope(env_, &scope));
  check(napi_get_global(env_, &global));
  check(napi_get_reference_value(env_, run_, &run));
  check(napi_create_double(env_, executor_->function(), arguments.data()));
  check(napi_create_double(env_, attempt->number, &arguments[1]));
  check(napi_create_double(env_, static_cast<double>(attempt->input_count), &arguments[2]));
  check(napi_create_double(env_, executor_->take_restored() ? 1 : 0, &arguments[3]));
  check(
      napi_make_callback(env_, nullptr, global, run, arguments.size(), arguments.data(), nullptr));
  check(napi_close_handle_scope(env_, scope));
}

bool Driver::settle(sakia_status status, std::string_view cause) {
  const bool is_open = phase_ == Phase::running || phase_ == Phase::settled;
  if (!is_open || status_ != SAKIA_OK) return false;
  if (status != SAKIA_OK) explain(cause);
  status_ = status;
  phase_ = Phase::settled;
  drive_in_next_turn();
  return true;
}

void Driver::drive_in_next_turn() { uv_idle_start(&next_turn_, on_event<&Driver::drive>); }

}  // namespace sakia::impl::javascript
