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
#include <unistd.h>

#include <array>
#include <utility>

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

Driver::Driver(napi_env env, const Setup& setup, const Hooks& hooks) : env_{env}, setup_{setup} {
  check(napi_create_reference(env, hooks.run, 1, &run_));
  check(napi_create_reference(env, hooks.cancel, 1, &cancel_));
  check(napi_create_reference(env, hooks.share, 1, &share_));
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
  const auto [socket, echo] = executor_->wake_fds();
  watch<&Driver::wake>(node_[0], socket);
  watch<&Driver::wake>(node_[1], echo);
  uv_unref(reinterpret_cast<uv_handle_t*>(&node_[1]));
  drive();
}

void Driver::wake() {
  executor_->clear_wakes();
  drive();
}

void Driver::drive() {
  for (const Duration turn_end = uptime() + turn_length;;) {
    end_settled();
    if (next_ == nullptr && !executor_->has_work()) break;
    if (uptime() > turn_end) return drive_in_next_turn();
    if (next_ == nullptr) {
      const auto [begun, cancelled] = executor_->receive();
      if (cancelled != nullptr) call(cancel_, {cancelled->slot()});
      next_ = begun;
    }
    if (next_ != nullptr && !run(*next_)) next_ = nullptr;
  }
  uv_idle_stop(&next_turn_);
}

bool Driver::run(AttemptHost& host) {
  const sakia_attempt* attempt = executor_->begin(host);
  if (attempt == nullptr) return executor_->end(host, SAKIA_FATAL);
  const std::size_t slot = host.slot();
  if (slots_.size() <= slot) slots_.resize(slot + 1);
  slots_[slot] = {&host, std::nullopt};
  open_attempt(host, *attempt);
  call(run_, {slot, host.function(), attempt->number, attempt->input_count,
              executor_->take_restored() ? 1U : 0U});
  if (slots_[slot].status) return end(slot);
  slots_[slot].is_suspended = true;
  executor_->suspend(host);
  if (suspended_count_++ == 0) uv_unref(reinterpret_cast<uv_handle_t*>(node_.data()));
  if (!std::exchange(has_shared_, true)) call(share_, {setup_.logs_output ? 1U : 0U});
  return false;
}

bool Driver::end(std::size_t slot) {
  close_attempt(slot);
  const Slot ended = std::exchange(slots_[slot], {});
  return executor_->end(*ended.host, *ended.status);
}

void Driver::end_settled() {
  for (const std::size_t slot : settled_) {
    end(slot);
    if (--suspended_count_ == 0) uv_ref(reinterpret_cast<uv_handle_t*>(node_.data()));
  }
  settled_.clear();
}

void Driver::call(napi_ref function, std::initializer_list<std::size_t> numbers) {
  napi_handle_scope scope = nullptr;
  napi_value global = nullptr;
  napi_value callee = nullptr;
  std::array<napi_value, 5> arguments{};
  check(napi_open_handle_scope(env_, &scope));
  check(napi_get_global(env_, &global));
  check(napi_get_reference_value(env_, function, &callee));
  std::size_t count = 0;
  for (const std::size_t number : numbers) {
    check(napi_create_double(env_, static_cast<double>(number), &arguments.at(count++)));
  }
  check(napi_make_callback(env_, nullptr, global, callee, count, arguments.data(), nullptr));
  check(napi_close_handle_scope(env_, scope));
}

bool Driver::settle(std::size_t slot, sakia_status status, std::string_view cause) {
  Slot& attempt = slots_.at(slot);
  if (attempt.host == nullptr || attempt.status.value_or(SAKIA_OK) != SAKIA_OK) return false;
  if (status != SAKIA_OK) explain(slot, cause);
  if (!std::exchange(attempt.status, status) && attempt.is_suspended) {
    settled_.push_back(slot);
    drive_in_next_turn();
  }
  return true;
}

void Driver::print(std::optional<std::size_t> slot, std::string_view text) {
  const AttemptHost* host = slot ? slots_.at(*slot).host : nullptr;
  executor_->output().print(host != nullptr ? host->ticket() : 0, text);
}

void Driver::drive_in_next_turn() { uv_idle_start(&next_turn_, on_event<&Driver::drive>); }

}  // namespace sakia::impl::javascript
