#include "sdk/runtime/local_app.hpp"

#include "actors/node.hpp"
#include "buckets/store/store.hpp"
#include "core/file.hpp"
#include "core/recycled.hpp"
#include "sdk/runtime/call.hpp"
#include "sdk/runtime/each_input.hpp"
#include "sdk/runtime/embedded_node.hpp"
#include "sdk/runtime/embedded_sources.hpp"
#include "sdk/runtime/small_files.hpp"

#include <string>
#include <utility>
#include <variant>

namespace sakia {
namespace impl {
namespace {

class LocalCall final : public Call {
 public:
  LocalCall(std::shared_ptr<const LocalApp> app, ResultHandler handler)
      : Call{std::move(handler)}, app_{std::move(app)} {}

  static Future start(std::shared_ptr<const LocalApp> app, ResultHandler handler,
                      EmbeddedShards& shards, EmbeddedApp& loaded, CheckpointPtr first) {
    const bool has_handler = handler != nullptr;
    auto call = make_recycled<LocalCall>(std::move(app), std::move(handler));
    call->has_handler_ = has_handler;
    call->shard_ = shards.place(loaded);
    call->request_ = first->request;
    // It owns itself meanwhile, because `std::function` would allocate for a `shared_ptr`.
    call->self_ = call;
    const auto on_end = [raw = call.get(), &shards](Outcome&& end) {
      shards.on_end(raw->shard_);
      std::unique_lock<std::mutex> lock;
      if (raw->has_handler_) lock = raw->app_->embedded().lock_handlers();
      raw->finish(std::move(raw->self_), std::move(end));
    };
    try {
      shards.start_request(loaded, call->shard_, {std::move(first), on_end});
    } catch (...) {
      shards.on_end(call->shard_);
      call->self_.reset();
      throw;
    }
    return future_of(std::move(call));
  }

  [[nodiscard]] std::string request_id() const override { return to_string(request_); }
  void cancel() const override { app_->cancel(shard_, request_); }

 private:
  std::shared_ptr<const LocalApp> app_;
  RequestId request_;
  std::size_t shard_ = 0;
  bool has_handler_ = false;
  std::shared_ptr<const Call> self_;
};

/// Of anything but a path.
Payload read(const AppLink::Source& source, AppStore& store) {
  if (const auto* text = std::get_if<std::string>(&source)) return store.copy(*text);
  if (const auto* view = std::get_if<std::string_view>(&source)) return store.copy(*view);
  const int fd = std::get<int>(source);
  return store.read_fd(fd, name_of_descriptor(fd));
}

}  // namespace

Future LocalApp::call(std::span<const Input> inputs, const CallOptions& options) const {
  return embedded_->use([&](EmbeddedShards& shards) {
    const Plan& plan = *app_->loaded().plan;
    AppStore& store = *app_->loaded().store;
    const FunctionIndex entry = plan.entry_named(options.entry);
    checked_size(options.params);
    auto first = make_recycled<Checkpoint>();
    first->request = embedded_->new_request_id();
    first->params = options.params;
    first->timeout = options.timeout.value_or(Duration::max());
    Checkpoint::Call& call = first->calls.emplace_back();
    call.function = plan.functions[entry].spec.name;
    call.inputs.reserve(inputs.size());
    const auto add = [&](const std::string& key, const InputOptions& labels, Payload bytes) {
      call.inputs.push_back(store.make_object(
          {.key = key, .group = labels.group, .event_time = labels.event_time}, std::move(bytes)));
    };
    for_each_input(
        inputs,
        [&](const Source& source, const InputOptions& labels) {
          add(labels.key, labels, read(source, store));
        },
        [&](std::span<const InputFile> files, const InputOptions& labels) {
          std::vector<std::optional<Payload>> small = read_small_files(files, store);
          for (std::size_t at = 0; at < files.size(); ++at) {
            add(files[at].key, labels,
                small[at] ? std::move(*small[at]) : store.read_file(files[at].path));
          }
        });
    return LocalCall::start(shared_from_this(), options.on_result, shards, *app_, std::move(first));
  });
}

void LocalApp::cancel(std::size_t shard, RequestId request) const {
  embedded_->cancel(app_, shard, request);
}

void LocalApp::drain(std::optional<Duration> timeout) const {
  embedded_->use([&](EmbeddedShards& shards) { shards.drain(*app_, timeout); });
}

bool LocalApp::read_sources(const ReadOptions& options) const {
  Call::refuse_waiting_in_handler();
  return embedded_->use([&](EmbeddedShards& shards) {
    if (app_->loaded().plan->sources.empty()) return false;
    EmbeddedSources{*embedded_, shards.first(), app_->loaded(), options}.read();
    return true;
  });
}

}  // namespace impl

Future App::call(std::span<const Input> inputs, const CallOptions& options) const {
  return link_->call(inputs, options);
}

bool App::read_sources(const ReadOptions& options) const { return link_->read_sources(options); }

void App::drain(std::optional<Duration> timeout) const { link_->drain(timeout); }

}  // namespace sakia
