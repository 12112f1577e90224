#include "core/planner.hpp"

#include <sakia/error.hpp>
#include "core/graph.hpp"
#include "core/limits.hpp"
#include "core/plan_collections.hpp"
#include "core/plan_graph.hpp"
#include "core/spec_check.hpp"
#include "core/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace sakia::impl {
namespace {

/// Checkpoints hold it, so it must stay as it is.
std::string signature_of(const TriggerSpec& spec) {
  std::string text;
  const auto add = [&](std::string_view part) {
    text.append(std::to_string(part.size())).append(":").append(part);
  };
  add(spec.kind);
  for (const auto& [key, setting] : spec.settings.values) {
    add(key);
    std::visit(
        [&]<class T>(const T& value) {
          if constexpr (std::is_same_v<T, std::vector<std::string>>) {
            std::ranges::for_each(value, add);
          } else if constexpr (std::is_same_v<T, Duration>) {
            add(std::to_string(value.count()));
          } else {
            add(fmt::to_string(value));
          }
        },
        setting);
    text += ';';
  }
  return text;
}

/// Turns the names in a spec into positions.
class Planner {
 public:
  explicit Planner(AppSpec spec) { plan_.spec = std::move(spec); }

  Plan finish(const TriggerResolver& resolver) && {
    const AppSpec& spec = plan_.spec;
    for (const FunctionSpec& function : spec.functions) add_function(function);
    if (!spec.entry.empty()) plan_.entry = find_function(spec.entry, spec.origin, "entry");
    for (const TriggerSpec& trigger : spec.triggers) add_trigger(trigger, resolver);
    for (const ScheduleSpec& schedule : spec.schedules) {
      static_cast<void>(find_function(schedule.run, schedule.origin, "run"));
    }
    for (const SourceSpec& source : spec.stream_sources) add_source(source, resolver);
    for (const SinkSpec& sink : spec.sinks) watched_.insert(sink.bucket);
    for (const BucketSpec& bucket : spec.buckets) add_bucket(bucket);
    for (const SinkSpec& sink : spec.sinks) add_sink(sink, resolver);
    // Only now are all buckets known, since a later trigger's `late` may name one.
    for (TriggerIndex index = 0; index < spec.triggers.size(); ++index) attach(index);
    refuse_late_cycles();
    for (FunctionPlan& function : plan_.functions) add_watchers(function);
    for (const TriggerSpec& trigger : spec.triggers) {
      if (trigger.rerun) add_rerun(trigger, resolver);
    }
    name_triggers();
    trace_paths(plan_);
    link_collections(plan_);
    return std::move(plan_);
  }

 private:
  void add_function(const FunctionSpec& spec) {
    if (!functions_.emplace(spec.name, plan_.functions.size()).second) {
      throw UsageError{spec.origin.at("name") + "there are two functions named " +
                       quote(spec.name) + "; rename one"};
    }
    FunctionPlan& function = plan_.functions.emplace_back(FunctionPlan{.spec = spec});
    std::vector<BucketIndex>& sends = function.sends;
    for (const std::string& name : spec.sends) sends.push_back(name_bucket(name));
    if (spec.on_failure) function.on_failure = sends.emplace_back(name_bucket(*spec.on_failure));
    std::ranges::sort(sends);
    sends.erase(std::unique(sends.begin(), sends.end()), sends.end());
  }

  void add_trigger(const TriggerSpec& spec, const TriggerResolver& resolver) {
    TriggerPlan trigger{.kind = spec.kind, .type = resolver.resolve(spec)};
    trigger.run = find_function(spec.run, spec.origin, "run");
    trigger.signature = signature_of(spec);
    const auto type = spec.settings.values.find("type");
    if (spec.kind == "custom" && type != spec.settings.values.end()) {
      if (const auto* name = std::get_if<std::string>(&type->second)) trigger.kind = *name;
    }
    if (const auto& late = trigger.type.late_bucket) {
      const std::string bucket = plan_.functions[trigger.run].spec.scope + *late;
      if (late->empty() || bucket == spec.bucket) {
        throw UsageError{spec.origin.at("late") + "\"late\" of the trigger on " +
                         quote(spec.bucket) + " must name another bucket"};
      }
      trigger.late_bucket = name_bucket(bucket);
    }
    watched_.insert(spec.bucket);
    plan_.triggers.push_back(std::move(trigger));
  }

  void add_source(const SourceSpec& spec, const TriggerResolver& resolver) {
    SourcePlan source{.name = spec.name.empty() ? spec.run : spec.name,
                      .run = find_function(spec.run, spec.origin, "run")};
    refuse_taken_name(plan_.sources, source.name, spec.origin, "sources");
    resolver.complete(spec, source);
    plan_.sources.push_back(std::move(source));
  }

  void add_sink(const SinkSpec& spec, const TriggerResolver& resolver) {
    SinkPlan sink{.name = spec.name.empty() ? spec.bucket : spec.name, .bucket = find_bucket(spec)};
    refuse_taken_name(plan_.sinks, sink.name, spec.origin, "sinks");
    resolver.complete(spec, sink);
    plan_.buckets[sink.bucket].sinks.push_back(static_cast<std::uint32_t>(plan_.sinks.size()));
    plan_.sinks.push_back(std::move(sink));
  }

  template <class Connector>
  static void refuse_taken_name(const std::vector<Connector>& others, const std::string& name,
                                const Origin& origin, const std::string& what) {
    if (std::ranges::find(others, name, &Connector::name) == others.end()) return;
    throw UsageError{origin.at("name") + "there are two " + what + " named " + quote(name) +
                     "; give each its own \"name\""};
  }

  void add_bucket(const BucketSpec& spec) {
    if (!buckets_.contains(spec.name) && !watched_.contains(spec.name)) {
      std::vector<std::string> names = bucket_names();
      for (const TriggerSpec& trigger : plan_.spec.triggers) names.push_back(trigger.bucket);
      throw UsageError{spec.origin.at("name") + "no function sends to the bucket " +
                       quote(spec.name) + ", and no trigger watches it" +
                       suggest(spec.name, names)};
    }
    const BucketIndex index = name_bucket(spec.name);
    plan_.buckets[index].is_external = spec.external;
  }

  void attach(TriggerIndex index) {
    const BucketIndex bucket = find_bucket(plan_.spec.triggers[index]);
    plan_.triggers[index].bucket = bucket;
    plan_.buckets[bucket].triggers.push_back(index);
  }

  /// An object that is late in each bucket of a cycle would go round for ever.
  void refuse_late_cycles() const {
    Graph late(plan_.buckets.size());
    for (const TriggerPlan& trigger : plan_.triggers) {
      if (trigger.late_bucket) late[trigger.bucket].push_back(*trigger.late_bucket);
    }
    for (const auto& cycle : components_downstream_first(late)) {
      for (const TriggerIndex index : plan_.buckets[cycle.front()].triggers) {
        const auto next = plan_.triggers[index].late_bucket;
        if (!next || std::ranges::count(cycle, *next) == 0) continue;
        const TriggerSpec& spec = plan_.spec.triggers[index];
        throw UsageError{spec.origin.at("late") + "late objects of " + quote(spec.bucket) +
                         " would come back to it through " + quote(plan_.buckets[*next].name) +
                         "; give \"late\" another bucket"};
      }
    }
  }

  void add_watchers(FunctionPlan& function) const {
    for (const BucketIndex bucket : function.sends) {
      for (const TriggerIndex index : plan_.buckets[bucket].triggers) {
        const TriggerType& type = plan_.triggers[index].type;
        if (type.scope == TriggerType::Scope::request && type.hears_sources) {
          function.watchers.push_back(index);
        }
      }
    }
    std::ranges::sort(function.watchers);
  }

  void add_rerun(const TriggerSpec& spec, const TriggerResolver& resolver) {
    const FunctionIndex index = find_function(spec.rerun->source, spec.origin, "rerun.source");
    FunctionPlan& source = plan_.functions[index];
    source.watchers.push_back(static_cast<TriggerIndex>(plan_.triggers.size()));
    plan_.triggers.push_back({.kind = "rerun",
                              .bucket = find_bucket(spec),
                              .run = index,
                              .type = resolver.resolve(*spec.rerun)});
    const auto warn = [&](const char* reason) {
      plan_.warnings.push_back(spec.origin.at("rerun") + "\"rerun\" has no effect, because " +
                               quote(source.spec.name) + reason);
    };
    if (source.spec.is_gated()) {
      warn(" is serial or has a rate, and never runs beside itself");
    } else if (source.spec.side_effects) {
      warn(" has side_effects and never runs beside itself");
    } else if (source.spec.attempts == 1) {
      warn(" has only one attempt");
    }
  }

  void name_triggers() {
    std::unordered_map<std::string, std::size_t> uses;
    for (TriggerPlan& trigger : plan_.triggers) {
      trigger.name =
          plan_.buckets[trigger.bucket].name + ":" + plan_.functions[trigger.run].spec.name;
      while (const std::size_t earlier = uses[trigger.name]++) {
        trigger.name += ":" + std::to_string(earlier + 1);
      }
    }
  }

  BucketIndex name_bucket(const std::string& name) {
    const auto [found, added] = buckets_.emplace(name, plan_.buckets.size());
    if (added) plan_.buckets.push_back({.name = name});
    if (plan_.buckets.size() > limits::buckets) {
      throw UsageError{plan_.spec.origin.at("functions") + "the app names more than the limit of " +
                       std::to_string(limits::buckets) + " buckets"};
    }
    return found->second;
  }

  template <class Spec>
  [[nodiscard]] BucketIndex find_bucket(const Spec& spec) const {
    const auto found = buckets_.find(spec.bucket);
    if (found != buckets_.end()) return found->second;
    throw UsageError{spec.origin.at("bucket") + "unknown bucket " + quote(spec.bucket) +
                     ": no function has it in its \"sends\", and it has no [buckets.NAME] table" +
                     suggest(spec.bucket, bucket_names())};
  }

  [[nodiscard]] std::vector<std::string> bucket_names() const {
    std::vector<std::string> names;
    for (const BucketPlan& bucket : plan_.buckets) names.push_back(bucket.name);
    return names;
  }

  [[nodiscard]] FunctionIndex find_function(const std::string& name, const Origin& origin,
                                            const std::string& key) const {
    const auto found = functions_.find(name);
    if (found != functions_.end()) return found->second;
    throw UsageError{origin.at(key) + quote(key) + " names the " +
                     unknown_function(plan_.spec, name)};
  }

  Plan plan_;
  std::unordered_map<std::string, FunctionIndex> functions_;
  std::unordered_map<std::string, BucketIndex> buckets_;
  std::unordered_set<std::string> watched_;  ///< The buckets that triggers and sinks name.
};

}  // namespace

Plan make_plan(AppSpec spec, const TriggerResolver& resolver) {
  check_values(spec);
  return Planner{std::move(spec)}.finish(resolver);
}

}  // namespace sakia::impl
