// How a request ends. See docs/library.md.
#pragma once

#include <sakia/error.hpp>
#include <sakia/object.hpp>
#include <sakia/time.hpp>
#include <sakia/value.hpp>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace sakia {

namespace impl {
class Call;
}

/// A request that has ended. Copies share its replies, which keep their place in the store until
/// the last copy has gone, and outlive the `Runtime`. Thread-safe.
class SAKIA_API Result {
 public:
  enum class State { succeeded, failed, timed_out, cancelled };

  [[nodiscard]] State state() const;
  [[nodiscard]] bool ok() const { return state() == State::succeeded; }
  /// Names the function or bucket and the cause; empty if it succeeded.
  [[nodiscard]] std::string error() const;
  [[nodiscard]] std::string request_id() const;
  /// Set if a cross-request trigger started it: 0 for the app's first firing, with no gaps.
  /// Firings may end in another order.
  [[nodiscard]] std::optional<std::uint64_t> firing() const;

  // The calls below throw `RequestError` unless it succeeded.

  /// By key. The views are valid as long as this result is.
  [[nodiscard]] std::span<const Object> replies() const&;
  void replies() const&& = delete;  ///< Keep the result in a variable first.

  /// A copy of all replies, joined.
  [[nodiscard]] std::string text() const;

  /// Decodes the one reply as msgpack. Throws `Error` if there are none or several.
  template <class T>
  [[nodiscard]] T as() const {
    return decode<T>(only_reply());
  }

  /// Writes all replies to a descriptor, without gathering them in memory. Throws `Error`.
  void write_to(int fd) const;

 private:
  friend class impl::Call;

  explicit Result(std::shared_ptr<const impl::Call> call) : call_{std::move(call)} {}

  [[nodiscard]] std::string_view only_reply() const;

  std::shared_ptr<const impl::Call> call_;
};

/// A request did not succeed. Its text is `Result::error`.
class SAKIA_API RequestError : public Error {
 public:
  RequestError(Result::State state, const std::string& error) : Error{error}, state_{state} {}

  [[nodiscard]] Result::State state() const { return state_; }

 private:
  Result::State state_;
};

/// Hears of a result on the runtime's or client's own thread, so it must be quick. It may call and
/// cancel, but waiting there throws `UsageError`. An exception from it is logged.
using ResultHandler = std::function<void(const Result&)>;

/// A request that may still run. Dropping it leaves the request running. Copies name the same
/// request, and outlive the `Runtime`. Thread-safe.
class SAKIA_API Future {
 public:
  /// Waits for success. Throws `RequestError` for any other end.
  Result get() const;  // NOLINT(modernize-use-nodiscard): success may be all that matters
  /// Waits for any end.
  Result wait() const;  // NOLINT(modernize-use-nodiscard): as above
  /// Waits at most that long, and says whether it has ended. The request goes on.
  [[nodiscard]] bool wait_for(Duration duration) const;

  /// Asks it to end as `cancelled`, and returns at once, or on a server once it has. Does nothing
  /// if it has ended.
  void cancel() const;

  [[nodiscard]] std::string request_id() const;

 private:
  friend class impl::Call;

  explicit Future(std::shared_ptr<const impl::Call> call) : call_{std::move(call)} {}

  std::shared_ptr<const impl::Call> call_;
};

}  // namespace sakia
