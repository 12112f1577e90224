#pragma once

#include "executor/executor.hpp"

#include <node_api.h>
#include <uv.h>

#include <array>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

namespace sakia::impl::javascript {

/// Makes Node.js first a spare and then an executor, from within its event loop. It calls into
/// JavaScript from the top of the stack, so when such a call returns, promises have run as far as
/// they can and unhandled rejections are known. An attempt that has settled by then costs no turn
/// of the loop, and any other is suspended. It lasts as long as the process.
class Driver {
 public:
  /// The functions of `serve` in host/native.d.ts.
  struct Hooks {
    napi_value run;
    napi_value cancel;
    napi_value share;
  };

  /// Tells the zygote that the code has loaded. Throws `Error`.
  Driver(napi_env env, const Setup& setup, const Hooks& hooks);

  /// Gives an attempt its end, which a failure may still replace until JavaScript returns.
  /// Returns false if it is too late for that.
  bool settle(std::size_t slot, sakia_status status, std::string_view cause);
  /// With no slot, for an attempt that has ended.
  void print(std::optional<std::size_t> slot, std::string_view text);

 private:
  struct Slot {
    AttemptHost* host = nullptr;  ///< Null between attempts.
    std::optional<sakia_status> status;
    bool is_suspended = false;
  };

  template <void (Driver::*Step)(), class Handle>
  static void on_event(Handle* handle) noexcept;
  template <void (Driver::*Step)()>
  void watch(uv_poll_t& poll, int socket);

  void become_executor();
  void wake();
  void drive();
  /// Returns true if another attempt follows in place.
  bool run(AttemptHost& host);
  bool end(std::size_t slot);
  void end_settled();
  void call(napi_ref function, std::initializer_list<std::size_t> numbers);
  void drive_in_next_turn();

  napi_env env_;
  const Setup& setup_;
  napi_ref run_ = nullptr;
  napi_ref cancel_ = nullptr;
  napi_ref share_ = nullptr;
  uv_loop_t* loop_ = nullptr;
  uv_poll_t zygote_{};
  /// The first keeps the loop alive only with no attempt, so that it runs dry if none can settle.
  std::array<uv_poll_t, 2> node_{};
  uv_idle_t next_turn_{};
  std::optional<Executor> executor_;

  AttemptHost* next_ = nullptr;  ///< It has been received or chained to, and has not begun.
  std::vector<Slot> slots_;
  std::vector<std::size_t> settled_;  ///< Slots of suspended attempts.
  std::size_t suspended_count_ = 0;
  bool has_shared_ = false;
};

}  // namespace sakia::impl::javascript
