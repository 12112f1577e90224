#include <sakia/runtime.hpp>

#include "executor/build/compiler.hpp"
#include "executor/build/workflow_import.hpp"
#include "sdk/runtime/embedded_node.hpp"
#include "sdk/runtime/local_app.hpp"
#include "sdk/runtime/workflow_reader.hpp"

namespace sakia {

Runtime::Runtime(const RuntimeOptions& options) : Runtime{options, std::nullopt} {}

Runtime::Runtime(const RuntimeOptions& options, std::optional<Time> fake_time)
    : node_{std::make_shared<impl::EmbeddedNode>(options, fake_time)} {}

Runtime::~Runtime() { node_->stop(); }

App Runtime::load(const std::filesystem::path& folder, const LoadOptions& options) {
  auto& app = node_->load(impl::read_whole_app(folder), impl::compile_sources, options.on_firing);
  return App{std::make_shared<impl::LocalApp>(node_, app)};
}

App Runtime::load(const Workflow& workflow, const LoadOptions& options) {
  auto& app = node_->load(impl::WorkflowReader::read(workflow), impl::compile_given_sources,
                          options.on_firing);
  return App{std::make_shared<impl::LocalApp>(node_, app)};
}

Status Runtime::status() const {
  return node_->use([](impl::EmbeddedShards& shards) { return shards.first().status(); });
}

}  // namespace sakia
