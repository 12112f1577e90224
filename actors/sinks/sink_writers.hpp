#pragma once

#include "actors/node_options.hpp"
#include "actors/sinks/sink_coordinator.hpp"

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Makes each of the plan's sinks and destroys it again. Throws the `UsageError` of any.
void check_sinks(const std::shared_ptr<const Plan>& plan, const NodeOptions& node);

/// Carries out `SinkOrder`s, with a thread for each open sink. Its calls are for one thread.
class SinkWriters {
 public:
  /// `node` must outlive it. `wake` is called from any thread when there are results.
  SinkWriters(const NodeOptions& node, std::function<void()> wake);
  SinkWriters(const SinkWriters&) = delete;
  /// Interrupts the writes, and waits for them.
  ~SinkWriters();

  /// Gives `sinks` the results that have come.
  void give_results(SinkCoordinator& sinks, Time now);
  /// Takes the orders of `sinks`.
  void take_orders(SinkCoordinator& sinks);
  /// For a runtime that stops: blocks while the sinks are writing what they have, within a limit.
  void finish(SinkCoordinator& sinks, Time now);

 private:
  class Writer;

  void add_result(SinkId sink, SinkResult result);
  void start_write(SinkOrder order);

  const NodeOptions& node_;
  const std::function<void()> wake_;
  std::mutex mutex_;
  std::condition_variable has_results_;
  std::vector<std::pair<SinkId, SinkResult>> results_;
  std::size_t open_writes_ = 0;
  std::map<SinkId, std::unique_ptr<Writer>> writers_;
  std::vector<std::unique_ptr<Writer>> closing_;
};

}  // namespace sakia::impl
