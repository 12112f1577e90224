#pragma once

#include <sakia/result.hpp>
#include "buckets/outcome.hpp"
#include "core/ids.hpp"
#include "core/latch.hpp"

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

namespace sakia::impl {

class AppLink;

/// One request as its caller sees it: all that its `Future`s and `Result`s share, in one
/// allocation. Thread-safe.
class Call {
 public:
  Call(std::shared_ptr<const AppLink> app, ResultHandler handler)
      : app_{std::move(app)}, handler_{std::move(handler)} {}

  /// Runs `submit(on_outcome)`, which returns the request's ID. Unless that throws, it must see to
  /// it that `on_outcome` is called exactly once.
  template <class Submit>
  static Future start(std::shared_ptr<const AppLink> app, ResultHandler handler, Submit submit) {
    auto call = std::make_shared<Call>(std::move(app), std::move(handler));
    // It owns itself meanwhile, because `std::function` would allocate for a `shared_ptr`.
    call->self_ = call;
    try {
      call->request_ = submit([raw = call.get()](Outcome end) { raw->finish(std::move(end)); });
    } catch (...) {
      call->self_.reset();
      throw;
    }
    return Future{std::move(call)};
  }

  /// Tells `handler` of a request that no caller started.
  static void report(Outcome outcome, const ResultHandler& handler);

  static Result result_of(std::shared_ptr<const Call> ended) { return Result{std::move(ended)}; }

  // For its futures.
  [[nodiscard]] RequestId request() const { return request_; }
  [[nodiscard]] bool wait(std::optional<Duration> limit) const;
  void cancel() const;

  // For its results, which exist only once it has ended.
  [[nodiscard]] const Outcome& outcome() const { return outcome_; }
  [[nodiscard]] std::span<const Object> reply_views() const;

 private:
  void finish(Outcome outcome);

  std::shared_ptr<const AppLink> app_;
  RequestId request_;
  ResultHandler handler_;
  std::shared_ptr<const Call> self_;
  Outcome outcome_;
  mutable Latch ready_;

  mutable std::mutex views_mutex_;
  mutable std::vector<Object> views_;  ///< Made on first use.
};

}  // namespace sakia::impl
