#include "sdk/runtime/embedded_node.hpp"

#include "connectors/built_in.hpp"
#include "core/latch.hpp"
#include "core/log.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"
#include "executor/build/compiler.hpp"
#include "sdk/runtime/call.hpp"
#include "sdk/runtime/own_program.hpp"
#include "triggers/plugin.hpp"

#include <algorithm>
#include <string>
#include <utility>

namespace sakia::impl {
namespace {

ResultHandler log_failures(const std::string& app) {
  return [app](const Result& result) {
    if (result.ok() || result.state() == Result::State::cancelled) return;
    log(LogLevel::error, "a firing in the app " + quote(app) + " failed: " + result.error());
  };
}

std::size_t most_shards_for(const RuntimeOptions& options, bool has_fake_time) {
  if (options.shards > limits::shards) {
    throw UsageError{"at most " + std::to_string(limits::shards) + " shards are possible"};
  }
  if (has_fake_time) return 1;
  const std::size_t shards = options.shards == 0 ? default_shards() : options.shards;
  return options.executors == 0 ? shards : std::min(shards, options.executors);
}

}  // namespace

EmbeddedNode::EmbeddedNode(const RuntimeOptions& options, std::optional<Time> fake_time)
    : most_shards_{most_shards_for(options, fake_time.has_value())} {
  refuse_if_launcher();
  triggers_.add(built_in_connectors());
  triggers_.add(options.extensions);
  for (const std::filesystem::path& plugin : options.plugins)
    triggers_.add(read_plugin(plugin, compile_plugin));

  NodeOptions node{.executors = options.executors,
                   .store_size = options.store_size,
                   .data_folder = options.data_folder,
                   .fake_time = fake_time};
  node.spill_quota = options.spill_quota.value_or(node.spill_quota);
  if (!options.trace_file.empty()) {
    trace_.emplace(options.trace_file, std::chrono::system_clock::now());
  }
  on_publish_ = options.on_publish;
  if (trace_ || on_publish_) node.on_span = [this](const Span& span) { on_span(span); };
  shards_.emplace(std::move(node), most_shards_);
}

EmbeddedApp& EmbeddedNode::load(AppSpec spec, void (*compile)(AppSpec&), ResultHandler on_firing) {
  return use([&](EmbeddedShards& shards) -> EmbeddedApp& {
    Node& node = shards.first();
    auto plan = build_plan(std::move(spec), triggers_, compile);
    if (!plan->spec.schedules.empty()) {
      log(LogLevel::warn, "the schedules of the app " + quote(plan->spec.name) +
                              " do not tick here, since only a server runs schedules");
    }
    node.check_sinks(plan);
    if (!on_firing) on_firing = log_failures(plan->spec.name);
    AppHandle app =
        node.load(std::move(plan), [this, handler = std::move(on_firing)](Outcome outcome) {
          const auto lock = lock_handlers();
          Call::report(std::move(outcome), handler);
        });
    try {
      if (!app.plan->spec.collections.empty()) collections_->open(node, app);
    } catch (...) {
      node.retire(app, [] {});
      throw;
    }
    if (trace_) trace_->begin();
    const std::lock_guard lock{apps_mutex_};
    return apps_.emplace_back(std::move(app), most_shards_);
  });
}

std::unique_lock<std::mutex> EmbeddedNode::lock_handlers() {
  if (most_shards_ == 1) return {};
  std::unique_lock lock{handlers_mutex_, std::try_to_lock};
  if (lock) return lock;
  Latch::Batch::flush();  // Nobody should sleep through a slow handler.
  lock.lock();
  return lock;
}

void EmbeddedNode::on_span(const Span& span) {
  const auto lock = lock_handlers();
  if (trace_ && !span.published) trace_->write(span);
  if (!on_publish_) return;
  partial_results_.on(span, [&](std::uint32_t attempt, std::optional<std::string_view> bytes) {
    const std::string request = to_string(span.request);
    const std::string invocation =
        request + "-" + std::to_string(span.serial) + "." + std::to_string(span.hop);
    try {
      on_publish_({request, span.function, invocation, static_cast<int>(attempt), !bytes,
                   bytes.value_or("")});
    } catch (const std::exception& error) {
      log(LogLevel::error, std::string{"on_publish threw: "} + error.what());
    }
  });
}

void EmbeddedNode::cancel(const EmbeddedApp* app, std::size_t shard, RequestId request) {
  if (const Gate::Pass pass{gate_}) shards_->cancel(*app, shard, request);
}

void EmbeddedNode::stop() {
  gate_.close();
  shards_.reset();
  collections_.reset();
  apps_.clear();
  trace_.reset();
}

}  // namespace sakia::impl
