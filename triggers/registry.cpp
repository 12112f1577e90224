#include "triggers/registry.hpp"

#include <sakia/testing/trigger.hpp>
#include "core/text.hpp"
#include "triggers/built_in.hpp"
#include "triggers/settings_audit.hpp"

#include <utility>
#include <vector>

namespace sakia::impl {
namespace {

std::unique_ptr<Trigger> make_custom(const detail::Extension& extension, const Settings& settings) {
  std::unique_ptr<Trigger> trigger = extension.make_trigger(settings);
  if (!trigger) throw Error{"the maker of " + quote(extension.name) + " returned no trigger"};
  return trigger;
}

/// `audited` is a copy of `settings` that notes what is read.
TriggerType custom_type(const detail::Extension& extension, const Settings& settings,
                        const Settings& audited) {
  if (extension.make_actor) {
    const std::any made = extension.make_actor(audited);
    const auto* actor = std::any_cast<detail::ActorType>(&made);
    return {.scope = TriggerType::Scope::actor,
            .actor = actor != nullptr ? actor->spawn : made,
            .saves_state = actor != nullptr && actor->saves_state,
            .hears_drain = actor != nullptr && actor->hears_drain};
  }
  TriggerType type{.make = [extension, settings] { return make_custom(extension, settings); }};
  if (extension.scope == TriggerScope::per_request) {
    type.hears_close = type.hears_sources = type.hears_expect = true;
  } else {
    type.scope = TriggerType::Scope::app;
    type.in_request_order = extension.scope == TriggerScope::across_requests_in_order;
    read_late_settings(audited, type);
  }
  make_custom(extension, audited);
  return type;
}

template <class Spec>
const detail::Extension& find_kind(const std::map<std::string, detail::Extension>& kinds,
                                   const Spec& spec, const std::string& role) {
  if (const auto found = kinds.find(spec.kind); found != kinds.end()) return found->second;
  std::vector<std::string> names;
  for (const auto& [known, extension] : kinds) names.push_back(known);
  throw UsageError{spec.origin.at("kind") + "unknown kind of " + role + " " + quote(spec.kind) +
                   suggest(spec.kind, names)};
}

}  // namespace

void TriggerRegistry::add(const Extensions& extensions) {
  for (const detail::Extension& extension : detail::types_of(extensions)) {
    auto* named = &types_;
    if (extension.make_source) named = &sources_;
    if (extension.make_sink) named = &sinks_;
    if (!named->emplace(extension.name, extension).second) {
      throw UsageError{"there are two custom types named " + quote(extension.name) +
                       "; rename one, or load its plug-in only once"};
    }
  }
}

TriggerType TriggerRegistry::resolve(const TriggerSpec& spec) const {
  return spec.kind == "custom" ? resolve_custom(spec) : built_in_type(spec);
}

TriggerType TriggerRegistry::resolve(const RerunSpec& spec) const { return rerun_type(spec); }

void TriggerRegistry::complete(const SourceSpec& spec, SourcePlan& source) const {
  const detail::Extension& kind = find_kind(sources_, spec, "source");
  const SettingsAudit audit{spec};
  audit.read([&](const Settings& settings) {
    source.idle = settings.duration("idle", source.idle);
    source.open = kind.make_source(settings);
    if (!source.open) throw Error{"its maker returned nothing"};
  });
  audit.refuse_unread();
}

void TriggerRegistry::complete(const SinkSpec& spec, SinkPlan& sink) const {
  const detail::Extension& kind = find_kind(sinks_, spec, "sink");
  const SettingsAudit audit{spec};
  audit.read([&](const Settings& settings) {
    sink.open = kind.make_sink(settings);
    if (!sink.open) throw Error{"its maker returned nothing"};
  });
  audit.refuse_unread();
}

TriggerType TriggerRegistry::resolve_custom(const TriggerSpec& spec) const {
  std::string name;
  SettingsAudit{spec, spec.kind}.read([&](const Settings& all) { name = all.text("type"); });
  const auto found = types_.find(name);
  if (found == types_.end()) {
    std::vector<std::string> names;
    for (const auto& [known, extension] : types_) names.push_back(known);
    throw UsageError{spec.origin.at("type") + "unknown custom type " + quote(name) +
                     (names.empty() ? "; load the plug-in that has it, with --plugin FILE"
                                    : suggest(name, names))};
  }
  TriggerSpec own = spec;
  own.settings.values.erase("type");
  const SettingsAudit audit{own, name};
  TriggerType type;
  audit.read(
      [&](const Settings& audited) { type = custom_type(found->second, own.settings, audited); });
  audit.refuse_unread();
  return type;
}

}  // namespace sakia::impl

sakia::testing::TriggerRunner::Make sakia::testing::TriggerRunner::resolve(
    const std::string& kind, const Settings& settings, const Extensions& extensions) {
  impl::TriggerRegistry registry;
  registry.add(extensions);
  Make make = registry.resolve({.bucket = "test", .kind = kind, .settings = settings}).make;
  if (!make) throw UsageError{"a bucket actor is no trigger; test it in a workflow"};
  return make;
}
