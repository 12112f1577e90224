#include <sakia/testing/workflow.hpp>

#include "core/scratch_folder.hpp"
#include "sdk/runtime/embedded_node.hpp"

#include <algorithm>
#include <mutex>
#include <string>
#include <utility>

namespace sakia::testing {
class WorkflowRunner::Impl {
 public:
  template <class Definition>
  Impl(const Definition& definition, RuntimeOptions options, Time start)
      : runtime{with_data_folder(std::move(options)), start},
        app{runtime.load(definition, {.on_firing = [this](const Result& result) {
                           const std::lock_guard lock{mutex};
                           firings.push_back(result);
                         }})} {}

  impl::ScratchFolder scratch{"sakia-test"};
  std::mutex mutex;  ///< Guards `firings`, which the runtime adds to until it has gone.
  std::vector<Result> firings;
  Runtime runtime;
  App app;

 private:
  [[nodiscard]] RuntimeOptions with_data_folder(RuntimeOptions options) const {
    if (options.data_folder.empty()) options.data_folder = scratch.path();
    return options;
  }
};

WorkflowRunner::WorkflowRunner(const Workflow& workflow, RuntimeOptions options, Time start)
    : impl_{std::make_unique<Impl>(workflow, std::move(options), start)} {}

WorkflowRunner::WorkflowRunner(const std::filesystem::path& folder, RuntimeOptions options,
                               Time start)
    : impl_{std::make_unique<Impl>(folder, std::move(options), start)} {}

WorkflowRunner::~WorkflowRunner() = default;

const App& WorkflowRunner::app() const { return impl_->app; }

Status WorkflowRunner::status() const { return impl_->runtime.status(); }

Time WorkflowRunner::advance(Duration duration) {
  if (duration < Duration::zero()) throw UsageError{"advance() cannot turn the clock back"};
  return impl_->runtime.node_->use(
      [&](impl::EmbeddedShards& shards) { return shards.first().advance(duration); });
}

std::vector<Result> WorkflowRunner::take_firings() {
  advance(Duration::zero());
  const std::lock_guard lock{impl_->mutex};
  std::ranges::sort(impl_->firings, {}, &Result::firing);
  return std::exchange(impl_->firings, {});
}

}  // namespace sakia::testing
