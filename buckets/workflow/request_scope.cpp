#include "buckets/workflow/request_scope.hpp"

#include "core/text.hpp"

namespace sakia::impl {
namespace {

void trace_external_buckets(RequestScope& scope) {
  const Plan& plan = *scope.plan;
  std::vector<bool> has_sender(plan.buckets.size());
  for (const FunctionPlan& function : plan.functions) {
    for (const BucketIndex bucket : function.sends) has_sender[bucket] = true;
  }
  for (BucketIndex bucket = 0; bucket < plan.buckets.size(); ++bucket) {
    if (!plan.buckets[bucket].is_external) continue;
    bool is_watched = false;
    for (const TriggerIndex index : plan.buckets[bucket].triggers) {
      const TriggerPlan& trigger = plan.triggers[index];
      if (trigger.type.scope == TriggerType::Scope::app) continue;
      is_watched = true;
      const std::vector<bool>& reaches = plan.functions[trigger.run].reaches;
      for (BucketIndex other = 0; other < reaches.size(); ++other) {
        if (reaches[other]) scope.is_fed_from_outside[other] = true;
      }
    }
    scope.is_fed_from_outside[bucket] = true;
    if (is_watched && !has_sender[bucket]) scope.awaited.push_back(bucket);
  }
}

}  // namespace

std::uint32_t require_name(const NameIndex& index, const char* kind, const std::string& name) {
  if (const auto found = index.find(name)) return *found;
  throw Error{std::string{"this version of the app has no "} + kind + " " + quote(name) +
              ", which the request needs"};
}

RequestScope::RequestScope(std::shared_ptr<const Plan> app, std::shared_ptr<AppStore> app_store,
                           Host host)
    : plan{std::move(app)},
      store{std::move(app_store)},
      is_server{host == Host::server},
      functions{plan->functions, [](auto& f) -> std::string_view { return f.spec.name; }},
      buckets{plan->buckets, [](auto& b) -> std::string_view { return b.name; }},
      triggers{plan->triggers, [](auto& t) -> std::string_view { return t.name; }},
      is_fed_from_outside(plan->buckets.size()),
      stateless(plan->triggers.size()),
      switches(plan->triggers.size(), Switch::on) {
  for (TriggerIndex i = 0; i < stateless.size(); ++i) {
    const TriggerType& type = plan->triggers[i].type;
    if (type.scope != TriggerType::Scope::stateless) continue;
    stateless[i] = std::make_unique<TriggerHost>(i, type.make(), effects);
  }
  trace_external_buckets(*this);
  if (plan->spec.collections.empty()) return;
  // A server's drain ends only while nothing is being stored. A fake clock would never end a pause.
  const Duration sweep_pause = std::chrono::milliseconds{is_server ? 10 : 0};
  validator = std::make_unique<TransactionValidator>(*plan, out, now, sweep_pause);
}

void RequestScope::set_switches(const Controls& controls) {
  for (TriggerIndex i = 0; i < switches.size(); ++i) {
    const std::string& name = plan->triggers[i].name;
    switches[i] = controls.paused_triggers.contains(name) ? Switch::paused : Switch::on;
    if (controls.deleted_triggers.contains(name)) switches[i] = Switch::deleted;
  }
}

ObjectPtr RequestScope::renew(const StoredObject& object) {
  auto renewed =
      std::make_shared<StoredObject>(object.ref(), object.payload(), store->budget().census);
  renewed->assign(ObjectId{++last_object});
  return renewed;
}

std::vector<SinkObjects> RequestScope::take_sink_objects() {
  std::vector<SinkObjects> all;
  for (auto& [sink, objects] : std::exchange(sink_objects, {})) {
    all.push_back({plan->sinks[sink].name, std::move(objects)});
  }
  return all;
}

}  // namespace sakia::impl
