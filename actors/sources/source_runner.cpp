#include "actors/sources/source_runner.hpp"

#include "actors/connectors/source_reader.hpp"
#include "actors/requests/child_outbox.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr Duration blocked_source_poll = std::chrono::milliseconds{20};
constexpr Duration source_poll = std::chrono::seconds{1};

std::optional<std::size_t> source_in(const VersionPtr& version, const std::string& name) {
  if (!version) return std::nullopt;
  const std::vector<SourcePlan>& sources = version->handle.plan->sources;
  const auto found = std::ranges::find(sources, name, &SourcePlan::name);
  if (found == sources.end()) return std::nullopt;
  return static_cast<std::size_t>(found - sources.begin());
}

/// The number of the candidate if it has an event-time trigger of its own, or else 0.
std::uint64_t candidate_with_watermark(const ServedApp& app) {
  if (!app.candidate) return 0;
  const std::vector<TriggerPlan>& current = app.current->handle.plan->triggers;
  const auto is_own = [&](const TriggerPlan& trigger) {
    return trigger.type.has_watermark &&
           std::ranges::count(current, trigger.name, &TriggerPlan::name) == 0;
  };
  return std::ranges::any_of(app.candidate->handle.plan->triggers, is_own)
             ? app.candidate->stored.number
             : 0;
}

void retire_reader(ServedSource& source) {
  if (source.reader) source.reader->stop();
  source.needs_new_reader = true;
}

}  // namespace

SourceRunner::~SourceRunner() {
  for (const auto& reader : readers_) reader->stop();
  for (const auto& reader : readers_) reader->join();
}

void SourceRunner::on_change(const std::string& name) {
  const ServedAppPtr app = apps_.find(name);
  if (!app || !app->current) return;
  for (const SourcePlan& source : app->current->handle.plan->sources) app->sources[source.name];
  const std::uint64_t candidate = candidate_with_watermark(*app);
  for (auto& [source_name, source] : app->sources) {
    // A new reader names all its partitions, which such a candidate has not heard of yet.
    const bool goes_on = source.reader && !source.reader->has_ended() &&
                         source.version == app->current->stored.number &&
                         source.candidate == candidate;
    if (!goes_on) retire_reader(source);
  }
  // In a later job, so that the node first gets the requests that are being resumed.
  if (!app->sources.empty()) advance_after(app, Duration{});
}

void SourceRunner::advance_after(const ServedAppPtr& app, Duration delay) {
  if (context_.phase != ServicePhase::serving) return;
  if (app->source_timer) {
    if (app->source_timer->first <= context_.now() + delay) return;
    context_.strand.cancel(*app->source_timer);
  }
  app->source_timer = context_.strand.after(delay, [this, app] {
    app->source_timer.reset();
    advance(app);
  });
}

void SourceRunner::advance(const ServedAppPtr& app) {
  if (app->sources.empty()) return;
  records_.flush(app);
  if (context_.phase != ServicePhase::serving || app->is_gone()) {
    for (auto& [name, source] : app->sources) retire_reader(source);
    return;
  }
  bool is_blocked = false;
  bool has_any = false;
  for (auto& [name, source] : app->sources) {
    is_blocked = advance(app, name, source) || is_blocked;
    has_any = has_any || source.reader || source.needs_new_reader;
  }
  records_.flush(app);
  if (has_any) advance_after(app, is_blocked ? blocked_source_poll : source_poll);
}

bool SourceRunner::advance(const ServedAppPtr& app, const std::string& name, ServedSource& source) {
  if (source.needs_new_reader) {
    if (source.reader && !source.reader->has_ended()) return false;
    source.reader.reset();
    const auto index = source_in(app->current, name);
    if (!index) return source.needs_new_reader = false;
    if (!app->storage->is_sure()) return true;
    start_reader(app, *index, source);
  }
  if (!source.reader) return false;
  source.reader->catch_up(app->source_drains > 0 ? app->source_drain_round : 0);
  source.waits_for = why_waiting(*app, source);
  if (source.waits_for.empty()) {
    for (SourceStep& step : source.reader->take_steps()) launch(*app, source, std::move(step));
  }
  source.reader->set_load({source.sizes.size(), source.size}, !source.waits_for.empty());
  return !source.waits_for.empty() && !app->record().controls.is_paused && !source.has_filled_quota;
}

void SourceRunner::start_reader(const ServedAppPtr& app, std::size_t index, ServedSource& source) {
  std::erase_if(readers_,
                [](const auto& reader) { return reader.use_count() == 1 && reader->has_ended(); });
  const auto on_news = [this, known = std::weak_ptr{app}] {
    context_.strand.post([this, known] {
      if (const ServedAppPtr alive = known.lock()) advance(alive);
    });
  };
  NodeOptions node = context_.options.node;
  node.secrets = std::bind_front(&SecretTable::values_for, &context_.secrets);
  try {
    source.reader =
        std::make_shared<SourceReader>(SourceReader::Setup{app->current->handle, index, false, true,
                                                           source.log.positions(), on_news},
                                       node);
  } catch (const Error& error) {
    source.waits_for = error.what();
    return;
  }
  readers_.push_back(source.reader);
  source.version = app->current->stored.number;
  source.candidate = candidate_with_watermark(*app);
  source.needs_new_reader = false;
}

std::string SourceRunner::why_waiting(const ServedApp& app, ServedSource& source) const {
  const ServiceOptions& options = context_.options;
  if (app.record().controls.is_paused) return "the app is paused";
  if (!app.storage->is_sure() || app.storage->is_leaving) return "the app may move to another node";
  if (const auto refusal = app.storage->write_refusal()) return refusal->detail;
  source.has_filled_quota = source.has_filled_quota && app.late_size >= options.late_quota;
  if (source.has_filled_quota) {
    return "what is set aside fills the late_quota of " + format_size(options.late_quota) +
           "; retry or cancel the app's failed requests";
  }
  if (std::ranges::any_of(app.versions, [](const VersionPtr& one) { return one->has_backlog; })) {
    return "the app's triggers and their firings have a backlog";
  }
  if (const SinkStatus* sink = app.full_sink()) return describe_backlog(*sink);
  if (app.admitted->count >= options.app_requests || ChildOutbox::is_full(app)) {
    return "the app has too many active requests";
  }
  return {};
}

void SourceRunner::launch(ServedApp& app, ServedSource& source, SourceStep step) {
  if (!step.needs_request()) return source.log.add(nullptr, std::move(step.positions));
  const std::string name = step.read.source;
  VersionPtr version = step.inputs.empty() ? app.current : app.pick_version();
  if (!source_in(version, name)) version = app.current;
  if (version != app.current) {
    for (ObjectPtr& input : step.inputs) input = version->handle.store->take_over(input);
  }
  if (step.inputs.empty() && candidate_with_watermark(app) != 0 && source_in(app.candidate, name)) {
    // The copy goes first, so that it is stored whenever the step's positions are.
    start_request(app, source, app.candidate, {step.read});
  }
  start_request(app, source, version, std::move(step));
}

void SourceRunner::start_request(ServedApp& app, ServedSource& source, const VersionPtr& version,
                                 SourceStep step) {
  const std::string name = step.read.source;
  const Plan& plan = *version->handle.plan;
  const FunctionIndex function = plan.sources[source_in(version, name).value()].run;
  const auto first =
      step.take_checkpoint(app.storage->next_id(true), plan.functions[function].spec.name);
  // A request may keep its own objects back with the time just before its start.
  first->begun_at = last_start_ = std::max(context_.now(), last_start_ + Duration{2});

  const LivePtr request =
      LiveRequest::make(*version, RequestKind::batch, name, *first, first->begun_at);
  request->head.summary.is_durable = true;
  request->permit = Permit{app.admitted};
  if (first->calls.empty()) request->attribution.kind = FailureAttribution::Kind::none;
  if (!requests_.add(request)) return;
  source.size += source.sizes[first->request] = step.size;
  source.log.add(first, std::move(step.positions));
  context_.node.start_request(version->handle, {first});
}

void SourceRunner::begin_drain(const ServedAppPtr& app) {
  ++app->source_drains;
  ++app->source_drain_round;
  advance(app);
}

void SourceRunner::end_drain(const ServedAppPtr& app) {
  --app->source_drains;
  advance(app);
}

std::string SourceRunner::why_not_drained(const ServedApp& app) {
  for (const auto& [name, source] : app.sources) {
    if (!source_in(app.current, name)) continue;
    const bool has_reader = source.reader && !source.needs_new_reader;
    std::string cause = source.stalls.empty() ? source.waits_for : source.stalls.begin()->second;
    if (has_reader && source.reader->has_caught_up(app.source_drain_round)) {
      if (source.stalls.empty()) continue;
    } else if (has_reader && cause.empty()) {
      cause = source.reader->status(0).error;
    }
    return "the source " + quote(name) + " is not at its end" + (cause.empty() ? "" : ": " + cause);
  }
  return {};
}

}  // namespace sakia::impl
