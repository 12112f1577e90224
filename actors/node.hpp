// The way into the actors. This header shows no CAF.
#pragma once

#include <sakia/abi.h>
#include <sakia/status.hpp>
#include "buckets/outcome.hpp"
#include "core/ids.hpp"
#include "core/limits.hpp"
#include "core/plan.hpp"

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// One attempt on a timeline. The views are valid during the call that gives it.
struct Span {
  std::string_view app;
  std::string_view function;
  RequestId request;
  ExecutorId executor{};
  std::uint32_t attempt = 1;
  Time start;
  Time end;
  std::string_view error;  ///< Empty if it returned.
};

struct NodeOptions {
  std::size_t executors = 0;                     ///< For each app. 0: the cores, at least 4.
  std::uint64_t store_size = 0;                  ///< 0: half the machine's memory.
  std::uint64_t spill_quota = 64 * limits::gib;  ///< 0 turns spilling off.
  std::filesystem::path data_folder;             ///< Empty: `default_data_folder()`.
  std::function<void(const Span&)> on_span;      ///< Called on the node's thread.
  /// Stops the clock of triggers and deadlines at this time; only `Node::advance` moves it.
  std::optional<Time> fake_time;
};

/// Called on the node's thread, so it must neither block nor throw. It may `submit` and `cancel`.
using OutcomeHandler = std::function<void(Outcome)>;

struct Submission {
  FunctionIndex entry = 0;
  std::vector<ObjectPtr> inputs;
  Params params;
  std::optional<Duration> timeout;
  OutcomeHandler on_outcome;  ///< Called exactly once, at the latest as the node is destroyed.
};

class AppStore;

/// A loaded app.
struct AppHandle {
  AppId id{};
  std::shared_ptr<const Plan> plan;
  std::shared_ptr<AppStore> store;  ///< Makes its inputs; see buckets/store.hpp.
};

/// A one-machine runtime. Any thread may call it; calls that block throw on the node's own thread.
class Node {
 public:
  /// Throws `UsageError` for options out of range.
  explicit Node(NodeOptions options);
  /// Cancels what still runs, and returns once its processes are gone.
  ~Node();

  /// Loads the app's code and blocks until it has initialised. `on_firing` hears how each request
  /// of a cross-request trigger ended. Throws `UsageError` if code or a function is missing, or an
  /// initialiser fails.
  AppHandle load(std::shared_ptr<const Plan> plan, OutcomeHandler on_firing);

  /// Starts a request. Throws `UsageError` past a limit on its size, and `Error` past
  /// `limits::active_requests`.
  RequestId submit(const AppHandle& app, Submission submission);

  /// Does nothing if the request has ended.
  void cancel(const AppHandle& app, RequestId request);

  /// Blocks until the app has no request left and its open batches and windows have fired, and all
  /// their handlers have returned. At `timeout`, what is left ends as timed out.
  void drain(const AppHandle& app, std::optional<Duration> timeout);

  /// With `fake_time`: waits until no function is queued or running, then moves the clock from
  /// timer to timer, waiting again after each. Returns the new time.
  Time advance(Duration duration);

  /// Does not block.
  [[nodiscard]] Status status() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sakia::impl
