#include <sakia/runtime.hpp>

#include "core/manifest.hpp"
#include "executor/build/compiler.hpp"
#include "sdk/runtime/embedded_node.hpp"
#include "sdk/runtime/local_app.hpp"
#include "sdk/runtime/workflow_reader.hpp"

namespace sakia {

Runtime::Runtime(const RuntimeOptions& options) : Runtime{options, std::nullopt} {}

Runtime::Runtime(const RuntimeOptions& options, std::optional<Time> fake_time)
    : engine_{std::make_shared<impl::Engine>(options, fake_time)} {}

Runtime::~Runtime() { engine_->stop(); }

App Runtime::load(const std::filesystem::path& folder, const LoadOptions& options) {
  const auto& app =
      engine_->load(impl::read_manifest(folder), impl::compile_sources, options.on_firing);
  return App{std::make_shared<impl::LocalApp>(engine_, app)};
}

App Runtime::load(const Workflow& workflow, const LoadOptions& options) {
  const auto& app = engine_->load(impl::WorkflowReader::read(workflow), impl::compile_given_sources,
                                  options.on_firing);
  return App{std::make_shared<impl::LocalApp>(engine_, app)};
}

Status Runtime::status() const {
  return engine_->use([](impl::Node& node) { return node.status(); });
}

}  // namespace sakia
