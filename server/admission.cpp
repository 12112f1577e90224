// What is let in, before its body is read.
#include "core/text.hpp"
#include "core/units.hpp"
#include "server/books.hpp"
#include "server/edge_requests.hpp"
#include "server/intake_state.hpp"
#include "server/limits.hpp"
#include "server/traffic.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

using Kind = Refusal::Kind;

BucketIndex bucket_named(const Plan& plan, std::string_view name) {
  const auto found = std::ranges::find(plan.buckets, name, &BucketPlan::name);
  if (found != plan.buckets.end()) return static_cast<BucketIndex>(found - plan.buckets.begin());
  std::vector<std::string> names;
  for (const BucketPlan& bucket : plan.buckets) names.push_back(bucket.name);
  refuse({Kind::not_found, "the app " + quote(plan.spec.name) + " has no bucket " + quote(name) +
                               suggest(name, names)});
}

/// Starts the digest by which a repeat is told from another call with the same key.
void start_digest(AdmittedInput::State& state) {
  const CallOptions& options = state.options;
  if (options.idempotency_key.size() > limits::idempotency_key_size) {
    refuse({Kind::invalid,
            "an idempotency key may have at most " + format_size(limits::idempotency_key_size)});
  }
  if (options.idempotency_key.empty()) return;
  Sha256& digest = state.digest.emplace();
  digest.add_field(options.bucket.value_or(""));
  digest.add_field(options.entry);
  std::map<std::string_view, std::string_view> params;
  for (const auto& [name, value] : options.params) params[name] = value;
  digest.add_field(std::to_string(params.size()));
  for (const auto& [name, value] : params) {
    digest.add_field(name);
    digest.add_field(value);
  }
}

/// It needs the books' mutex.
std::optional<Refusal> overload(const Books& books, const ServedApp& app, bool is_durable) {
  const auto full = [&](const std::string& what) {
    return Refusal{Kind::overloaded, "overloaded: " + what + ", which is the limit"};
  };
  if (app.admitted->count >= books.options.app_requests) {
    return full("the app has " + std::to_string(books.options.app_requests) + " active requests");
  }
  if (app.admitted->bytes >= books.options.app_input_bytes) {
    return full("the inputs of the app's active requests take " +
                format_size(books.options.app_input_bytes));
  }
  std::uint64_t waiting = 0;
  for (const VersionPtr& version : app.versions) waiting += version->waiting_objects;
  if (waiting >= limits::waiting_objects) {
    return full(std::to_string(limits::waiting_objects) +
                " objects wait for the app's cross-request triggers");
  }
  if (books.active_requests >= limits::active_requests) {
    return full("the server has " + std::to_string(limits::active_requests) + " active requests");
  }
  return is_durable ? journal_refusal(app.storage->journal) : std::nullopt;
}

std::optional<Refusal> upload_refusal(const Books& books, std::string_view app) {
  if (books.cluster == nullptr) return journal_refusal(books.only_storage->journal);
  const std::lock_guard lock{books.mutex};
  const AppStoragePtr storage = books.find_storage(app);
  if (storage && storage->is_leaving) return app_has_moved(app);
  if (storage && storage->is_sure()) return journal_refusal(storage->journal);
  if (books.cluster->would_own(std::string{app})) return std::nullopt;
  return app_has_moved(app);
}

void open(AdmittedInput::State& state, const Books& books, std::shared_ptr<AppStore> store,
          std::optional<std::uint64_t> size) {
  state.store = std::move(store);
  state.body_size = size;
  state.most_objects = limits::call_objects;
  const StoreBudget& budget = state.store->budget();
  state.most_bytes = budget.memory->limit + budget.spill->limit;
  state.check_size(size.value_or(0));
  state.most_bytes_of_others = books.options.app_input_bytes;
  state.overhead = checked_size(state.options.params);
  start_digest(state);
}

std::unique_ptr<AdmittedInput::State> open_put(const Books& books, RequestId id,
                                               CallOptions options, std::shared_ptr<AppStore> store,
                                               std::optional<std::uint64_t> size) {
  auto state = std::make_unique<AdmittedInput::State>();
  state->request = id;
  state->options = std::move(options);
  // An app's limits never refuse it, since the requests that fill them may wait for just this.
  state->share = Permit{books.request_puts};
  open(*state, books, std::move(store), size);
  return state;
}

}  // namespace

Answer<AdmittedInput> Service::admit(std::string_view name, CallOptions options,
                                     std::optional<std::uint64_t> size) {
  Books& books = *books_;
  const auto last_phase = options.is_later_step ? Books::Phase::draining : Books::Phase::serving;
  if (books.phase > last_phase) return server_is_stopping();
  if (options.bucket) options.is_async = true;
  auto state = std::make_unique<AdmittedInput::State>();
  if (const std::lock_guard lock{books.mutex}; !books.apps.contains(name)) {
    if (auto refusal = admit_edge_request(books, name, options, *state)) return std::move(*refusal);
  } else {
    ServedApp& app = *books.apps.find(name)->second;
    if ((app.storage->is_leaving && !options.is_later_step) || !app.storage->is_sure()) {
      return app_has_moved(name);
    }
    if (!app.current) return not_loaded(app);
    if (app.stored.controls.is_paused && !options.is_async) {
      return Refusal{Kind::unavailable,
                     "the app " + quote(name) + " is paused; resume it, or make the call async"};
    }
    if (auto refusal = overload(books, app, options.is_async || !options.idempotency_key.empty())) {
      if (refusal->kind == Kind::overloaded) ++app.overloads;
      return std::move(*refusal);
    }
    state->version = std::move(options.version);
    if (!state->version || state->version->app.get() != &app) state->version = pick_version(app);
    state->share = Permit{app.admitted};
  }
  return answer_of<AdmittedInput>([&] {
    const Plan& plan = *state->version->handle.plan;
    if (options.bucket) bucket_named(plan, *options.bucket);
    if (options.entry == plan.spec.entry) options.entry.clear();
    if (!options.bucket) static_cast<void>(plan.entry_named(options.entry));
    state->options = std::move(options);
    open(*state, books, state->version->handle.store, size);
    return AdmittedInput{std::move(state)};
  });
}

void Service::admit_put(RequestId id, std::string_view bucket, std::string idempotency_key,
                        std::optional<std::uint64_t> size, Reply<AdmittedInput> reply) {
  Books& books = *books_;
  VersionPtr version;
  bool is_durable = false;
  if (const std::lock_guard lock{books.mutex}; const LivePtr request = books.find_request(id)) {
    version = request->version;
    is_durable = request->head.summary.is_durable;
  }
  if (version && !version->app->storage->is_sure())
    return reply(app_has_moved(version->app->name()));
  CallOptions options{.bucket = std::string{bucket}, .idempotency_key = std::move(idempotency_key)};
  if (!version) {
    return describe(
        id, {},
        [&books, id, options, size, reply = std::move(reply)](Answer<RequestDetails> answer) {
          if (auto* refusal = std::get_if<Refusal>(&answer)) return reply(std::move(*refusal));
          const RequestSummary& summary = std::get<0>(answer).summary;
          const bool has_ended = summary.state != RequestState::running;
          if (has_ended && !options.idempotency_key.empty()) {
            // It may be a repeat, which only its body can show.
            return reply(answer_of<AdmittedInput>(
                [&] { return AdmittedInput{open_put(books, id, options, books.scratch, size)}; }));
          }
          if (auto refusal = if_not_loaded(books, summary.app); refusal && !has_ended) {
            return reply(std::move(*refusal));
          }
          reply(Refusal{has_ended ? Kind::conflict : Kind::unavailable,
                        "the request " + to_string(id) +
                            (has_ended ? " has ended" : " waits for its app to be loaded")});
        });
  }
  reply(answer_of<AdmittedInput>([&] {
    const BucketIndex index = bucket_named(*version->handle.plan, bucket);
    if (!version->handle.plan->buckets[index].is_external) {
      refuse({Kind::invalid, "the bucket " + quote(bucket) +
                                 " is not external; give it \"external = true\" in the manifest"});
    }
    const auto refusal = journal_refusal(version->app->storage->journal);
    if (refusal && is_durable) refuse(*refusal);
    auto state = open_put(books, id, std::move(options), version->handle.store, size);
    state->bucket = index;
    return AdmittedInput{std::move(state)};
  }));
}

Answer<AdmittedInput> Service::admit_upload(std::string_view app) {
  Books& books = *books_;
  if (books.phase != Books::Phase::serving) return server_is_stopping();
  if (auto refusal = upload_refusal(books, app)) return std::move(*refusal);
  auto state = std::make_unique<AdmittedInput::State>();
  state->share = Permit{books.uploads};
  if (books.uploads->count > limits::uploads) {
    return Refusal{Kind::overloaded, "overloaded: " + std::to_string(limits::uploads) +
                                         " deploys are under way, which is the limit"};
  }
  state->app = app;
  state->store = books.scratch;
  state->most_objects = limits::app_files;
  state->most_bytes = limits::app_size;
  return AdmittedInput{std::move(state)};
}

}  // namespace sakia::impl
