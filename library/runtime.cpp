#include <sakia/runtime.hpp>

#include "core/compiler.hpp"
#include "core/manifest.hpp"
#include "library/app_link.hpp"
#include "library/engine.hpp"
#include "library/workflow_reader.hpp"

namespace sakia {

Runtime::Runtime(const RuntimeOptions& options) : Runtime{options, std::nullopt} {}

Runtime::Runtime(const RuntimeOptions& options, std::optional<Time> fake_time)
    : engine_{std::make_shared<impl::Engine>(options, fake_time)} {}

Runtime::~Runtime() { engine_->stop(); }

App Runtime::load(const std::filesystem::path& folder, const LoadOptions& options) {
  const auto& app =
      engine_->load(impl::read_manifest(folder), impl::compile_sources, options.on_firing);
  return App{std::make_shared<impl::AppLink>(engine_, app)};
}

App Runtime::load(const Workflow& workflow, const LoadOptions& options) {
  const auto& app = engine_->load(impl::WorkflowReader::read(workflow), impl::compile_given_sources,
                                  options.on_firing);
  return App{std::make_shared<impl::AppLink>(engine_, app)};
}

Status Runtime::status() const {
  const impl::NodeStatus status = engine_->use([](impl::Node& node) { return node.status(); });
  return {.store_size = status.store_size,
          .used_bytes = status.used_bytes,
          .leased_bytes = status.leased_bytes,
          .spilled_bytes = status.spilled_bytes,
          .objects = status.objects,
          .active_requests = status.active_requests,
          .invocations_done = status.invocations_done,
          .invocations_queued = status.invocations_queued,
          .invocations_running = status.invocations_running,
          .failed_attempts = status.failed_attempts,
          .lost_executors = status.lost_executors};
}

}  // namespace sakia
