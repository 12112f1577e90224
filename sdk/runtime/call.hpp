#pragma once

#include <sakia/result.hpp>
#include "buckets/outcome.hpp"
#include "core/latch.hpp"

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace sakia::impl {

/// One request as its caller sees it: all that its `Future`s and `Result`s share, in one
/// allocation. Thread-safe. It is exported for the client's library, which derives from it.
class SAKIA_API Call {
 public:
  explicit Call(ResultHandler handler) : handler_{std::move(handler)} {}
  virtual ~Call();

  /// Tells `handler` of a request that no caller started.
  static void report(Outcome outcome, const ResultHandler& handler);

  static Result result_from(Outcome outcome);
  static Future future_of(std::shared_ptr<const Call> call) { return Future{std::move(call)}; }
  static Result result_of(std::shared_ptr<const Call> ended) { return Result{std::move(ended)}; }

  /// Throws `UsageError` if this thread is in a result handler.
  static void refuse_waiting_in_handler();

  // For its futures.
  [[nodiscard]] virtual std::string request_id() const { return result_id(); }
  [[nodiscard]] bool wait(std::optional<Duration> limit) const;
  virtual void cancel() const {}

  // For its results, which exist only once it has ended, perhaps before its first future does.
  [[nodiscard]] virtual std::string result_id() const;
  [[nodiscard]] const Outcome& outcome() const { return outcome_; }
  [[nodiscard]] std::span<const Object> reply_views() const;

 protected:
  /// Called once. `self` owns this call.
  void finish(std::shared_ptr<const Call> self, Outcome&& outcome) const;
  /// Says whether `finish` has been called within `limit`.
  [[nodiscard]] virtual bool await(std::optional<Duration> limit) const;

 private:
  // Written by `finish` alone, before anything may read them.
  mutable ResultHandler handler_;
  mutable Outcome outcome_;
  mutable Latch ready_;

  mutable std::mutex views_mutex_;
  mutable std::vector<Object> views_;      ///< Made on first use.
  mutable std::list<std::string> copies_;  ///< Of the replies that lie in a user's file.
};

}  // namespace sakia::impl
