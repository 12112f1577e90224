#include "triggers/built_in.hpp"

#include "core/text.hpp"
#include "triggers/by_batch_size.hpp"
#include "triggers/by_event_time.hpp"
#include "triggers/by_group_arrival.hpp"
#include "triggers/by_name.hpp"
#include "triggers/by_set.hpp"
#include "triggers/by_time.hpp"
#include "triggers/dynamic_group.hpp"
#include "triggers/dynamic_join.hpp"
#include "triggers/group_windows.hpp"
#include "triggers/immediate.hpp"
#include "triggers/redundant.hpp"
#include "triggers/rerun.hpp"
#include "triggers/sessions.hpp"
#include "triggers/settings_audit.hpp"

#include <memory>
#include <string>
#include <vector>

namespace sakia::impl {
namespace {

using Scope = TriggerType::Scope;

/// Makes each `T` from copies of `arguments`, so that settings are read only once.
template <class T, class... Arguments>
std::function<std::unique_ptr<Trigger>()> maker(Arguments... arguments) {
  return [=]() -> std::unique_ptr<Trigger> { return std::make_unique<T>(arguments...); };
}

TriggerType immediate(const Settings& /*settings*/) {
  return {.scope = Scope::stateless, .make = maker<Immediate>()};
}

TriggerType by_name(const Settings& settings) {
  const std::string key = settings.text("key");
  return {.scope = Scope::stateless, .make = maker<ByName>(key), .only_key = key};
}

TriggerType by_set(const Settings& settings) {
  return {.make = maker<BySet>(std::make_shared<const BySet::Keys>(settings))};
}

TriggerType redundant(const Settings& settings) {
  return {.make = maker<Redundant>(Redundant{settings}), .hears_sources = true};
}

TriggerType dynamic_join(const Settings& /*settings*/) {
  return {.make = maker<DynamicJoin>(), .hears_expect = true};
}

TriggerType dynamic_group(const Settings& /*settings*/) {
  return {.make = maker<DynamicGroup>(), .hears_close = true};
}

TriggerType by_batch_size(const Settings& settings) {
  return {.scope = Scope::app, .make = maker<ByBatchSize>(ByBatchSize{settings})};
}

/// `ByArrival` is the class for a trigger without `event_time`.
template <class Open, class ByArrival = ByGroupArrival<Open>>
TriggerType windowed(const Settings& settings, bool per_group) {
  TriggerType type{.scope = Scope::app, .per_group = per_group};
  if (!settings.flag("event_time", false)) {
    for (const char* key : {"lateness", "late", "drop_late", "idle", "max_ahead"}) {
      if (settings.has(key)) settings.refuse(key, "needs event_time = true");
    }
    type.make = maker<ByArrival>(ByArrival{settings});
    return type;
  }
  type.make = maker<ByEventTime<Open>>(ByEventTime<Open>{settings});
  type.in_request_order = type.has_watermark = true;
  read_late_settings(settings, type);
  return type;
}

TriggerType by_time(const Settings& settings) {
  if (settings.flag("per_group", false)) return windowed<GroupWindows>(settings, true);
  return windowed<Windows, ByTime>(settings, false);
}

TriggerType by_session(const Settings& settings) {
  if (!settings.flag("per_group", true)) {
    settings.refuse("per_group", "cannot be false; for one session at a time, send no group");
  }
  return windowed<Sessions>(settings, true);
}

struct Kind {
  std::string name;
  TriggerType (*type)(const Settings&);
  std::vector<std::string> keys;
};

std::vector<Kind> kinds() {
  return {
      {"immediate", immediate, {}},
      {"by_name", by_name, {"key"}},
      {"by_set", by_set, {"keys"}},
      {"redundant", redundant, {"k", "n"}},
      {"dynamic_join", dynamic_join, {}},
      {"dynamic_group", dynamic_group, {}},
      {"by_batch_size", by_batch_size, {"size", "linger"}},
      {"by_time",
       by_time,
       {"window", "slide", "per_group", "event_time", "lateness", "late", "drop_late", "idle",
        "max_ahead"}},
      {"by_session",
       by_session,
       {"gap", "per_group", "event_time", "lateness", "late", "drop_late", "idle", "max_ahead"}},
  };
}

}  // namespace

void read_late_settings(const Settings& settings, TriggerType& type) {
  if (settings.has("late")) type.late_bucket = settings.text("late");
  type.drops_late = settings.flag("drop_late", false);
  if (type.drops_late && type.late_bucket) {
    settings.refuse("drop_late", "cannot go with a \"late\" bucket");
  }
}

TriggerType built_in_type(const TriggerSpec& spec) {
  std::vector<std::string> names{"custom"};
  for (const Kind& kind : kinds()) {
    names.push_back(kind.name);
    if (kind.name != spec.kind) continue;
    const SettingsAudit audit{spec, kind.name};
    audit.allow_only(kind.keys);
    TriggerType type;
    audit.read([&](const Settings& settings) { type = kind.type(settings); });
    return type;
  }
  throw UsageError{spec.origin.at("kind") + "unknown kind of trigger " + quote(spec.kind) +
                   suggest(spec.kind, names)};
}

TriggerType rerun_type(const RerunSpec& spec) {
  return {.make = maker<Rerun>(spec.after), .hears_sources = true};
}

}  // namespace sakia::impl
