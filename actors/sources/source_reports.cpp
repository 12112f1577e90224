#include "actors/sources/source_reports.hpp"

#include "actors/connectors/source_reader.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// The least of the event-time triggers that the function leads to. None while one has none.
std::optional<Time> watermark_after(const ServedApp& app, const Plan& plan,
                                    FunctionIndex function) {
  std::optional<Time> least;
  for (const TriggerPlan& trigger : plan.triggers) {
    const auto found = app.watermarks.find(trigger.name);
    if (found == app.watermarks.end() || !plan.functions[function].reaches[trigger.bucket])
      continue;
    if (!found->second.time) return std::nullopt;
    least = std::min(least.value_or(never), *found->second.time);
  }
  return least;
}

void add_state(SourceSummary& summary, const ServedApp& app, const ServedSource& source) {
  using enum SourceSummary::State;
  if (!source.stalls.empty()) {
    const auto& [request, error] = *source.stalls.begin();
    summary.status.error = "every record fails, so the request " + to_string(request) +
                           " tries again until one works, or until a deploy: " + error;
  }
  summary.set_aside = source.set_aside;
  summary.waits_for = source.waits_for;
  if (!summary.waits_for.empty()) summary.state = waiting;
  if (!summary.status.error.empty()) summary.state = failing;
  if (app.record().controls.is_paused) summary.state = paused;
}

}  // namespace

std::vector<SourceSummary> source_summaries(const ServedApp& app, std::size_t most_partitions) {
  std::vector<SourceSummary> all;
  if (!app.current) return all;
  const Plan& plan = *app.current->handle.plan;
  for (std::size_t i = 0; i < plan.sources.size(); ++i) {
    const SourcePlan& planned = plan.sources[i];
    const SourceSpec& spec = plan.spec.stream_sources[i];
    SourceSummary& summary = all.emplace_back(SourceSummary{planned.name, spec.kind, spec.run});
    summary.watermark = watermark_after(app, plan, planned.run);
    const auto source = app.sources.find(planned.name);
    if (source == app.sources.end()) continue;
    if (const auto& reader = source->second.reader)
      summary.status = reader->status(most_partitions);
    add_state(summary, app, source->second);
  }
  return all;
}

}  // namespace sakia::impl
