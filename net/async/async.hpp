#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

namespace sakia::impl {

template <class T>
struct AsyncResult {
  void return_value(T given) { value.emplace(std::move(given)); }
  T take() { return std::move(*value); }
  std::optional<T> value;
};

template <>
struct AsyncResult<void> {
  void return_void() {}
  void take() {}
};

/// A coroutine for a job of several steps, such as a deploy. It starts when it is awaited or given
/// to `Strand::spawn`, and runs on the loop. Other work runs at each `co_await`. A coroutine that
/// is not awaited at once must take its arguments by value.
///
/// GCC 12 miscompiles some operands of `co_await`. So write `co_await` only as a whole statement or
/// initialiser, build structs before it, and let a lambda in it capture only by reference.
template <class T = void>
class [[nodiscard]] Async {
 public:
  struct promise_type;
  using Handle = std::coroutine_handle<promise_type>;

  struct ResumeCaller : std::suspend_always {
    std::coroutine_handle<> await_suspend(Handle coroutine) noexcept {
      return coroutine.promise().caller;
    }
  };

  struct promise_type : AsyncResult<T> {
    promise_type() = default;  // An aggregate would be filled from the coroutine's arguments.
    Async get_return_object() { return Async{Handle::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void unhandled_exception() { failure = std::current_exception(); }

    std::coroutine_handle<> caller;
    std::exception_ptr failure;
  };

  Async(Async&& other) noexcept : handle_{std::exchange(other.handle_, {})} {}
  ~Async() {
    if (handle_) handle_.destroy();
  }

  [[nodiscard]] bool await_ready() const noexcept { return false; }
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> caller) noexcept {
    handle_.promise().caller = caller;
    return handle_;
  }
  T await_resume() {
    if (handle_.promise().failure) std::rethrow_exception(handle_.promise().failure);
    return handle_.promise().take();
  }

 private:
  explicit Async(Handle handle) : handle_{handle} {}

  Handle handle_;
};

}  // namespace sakia::impl
