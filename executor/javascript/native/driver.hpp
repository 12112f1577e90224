#pragma once

#include "executor/executor.hpp"

#include <node_api.h>
#include <uv.h>

#include <optional>
#include <string_view>

namespace sakia::impl::javascript {

/// Makes Node.js first a spare and then an executor, from within its event loop. It calls into
/// JavaScript from the top of the stack, so when such a call returns, promises have run as far as
/// they can and unhandled rejections are known. An attempt that has settled by then costs no turn
/// of the loop. It lasts as long as the process.
class Driver {
 public:
  /// Tells the zygote that the code has loaded. `run` starts an attempt. Throws `Error`.
  Driver(napi_env env, const Setup& setup, napi_value run);

  /// Gives the running attempt its end, which a failure may still replace until JavaScript returns.
  /// Returns false if it is too late for that.
  bool settle(sakia_status status, std::string_view cause);

 private:
  template <void (Driver::*Step)(), class Handle>
  static void on_event(Handle* handle) noexcept;
  template <void (Driver::*Step)()>
  void watch(uv_poll_t& poll, int socket);

  void become_executor();
  void wake();
  void drive();
  void begin();
  void drive_in_next_turn();

  napi_env env_;
  const Setup& setup_;
  napi_ref run_ = nullptr;
  uv_loop_t* loop_ = nullptr;
  uv_poll_t zygote_{};
  /// Keeps the loop alive only between attempts, so that it runs dry if one can never settle.
  uv_poll_t node_{};
  uv_idle_t next_turn_{};
  std::optional<Executor> executor_;

  enum class Phase { idle, received, running, settled } phase_ = Phase::idle;
  sakia_status status_ = SAKIA_OK;
};

}  // namespace sakia::impl::javascript
