// Runs a workflow in a test, with a clock that the test moves. See docs/testing.md.
#pragma once

#include <sakia/app.hpp>
#include <sakia/error.hpp>
#include <sakia/result.hpp>
#include <sakia/runtime.hpp>
#include <sakia/time.hpp>
#include <sakia/workflow.hpp>

#include <filesystem>
#include <memory>
#include <vector>

namespace sakia::testing {

/// A runtime with one app. Functions run in real executors, but the clock of triggers and
/// deadlines starts at `start` and moves only in `advance`. Unless `options` name a data folder,
/// it has a new one, which goes with it. Not thread-safe.
class SAKIA_API WorkflowRunner {
 public:
  explicit WorkflowRunner(const Workflow& workflow, RuntimeOptions options = {}, Time start = {});
  /// For an app with a manifest.
  explicit WorkflowRunner(const std::filesystem::path& folder, RuntimeOptions options = {},
                          Time start = {});
  ~WorkflowRunner();

  [[nodiscard]] const App& app() const;
  [[nodiscard]] Status status() const;

  /// Waits until no function is queued or running. Then moves the clock from timer to timer, and
  /// waits again after each. Returns the new time.
  Time advance(Duration duration);

  /// Waits as `advance` does, without moving the clock. Then gives the results of the
  /// cross-request firings that have ended since the last call, in the order of firing.
  [[nodiscard]] std::vector<Result> take_firings();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sakia::testing
