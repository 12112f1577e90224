// How a request becomes a checkpoint, and goes on from one.
#include "buckets/workflow/late_objects.hpp"
#include "buckets/workflow/request.hpp"
#include "core/text.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// Throws `Error` if the version lacks it.
std::uint32_t need(const NameIndex& index, const char* what, const std::string& name) {
  if (const auto found = index.find(name)) return *found;
  throw Error{std::string{"this version of the app has no "} + what + " " + quote(name) +
              ", which the request needs"};
}

}  // namespace

std::optional<Checkpoint> Request::take_checkpoint() {
  if (is_torn_) return std::nullopt;
  Checkpoint made{.request = info_->id,
                  .params = info_->params,
                  .replies = replies_,
                  .put_keys = put_keys(),
                  .last_serial = last_serial_,
                  .invocation_count = invocation_count_,
                  .tolerated_error = tolerated_error_,
                  .repeats = info_->repeats};
  for (const auto& [trigger, host] : triggers_) {
    try {
      made.triggers.push_back(host.image(plan().triggers[trigger], scope_.last_object));
    } catch (...) {
      fail(describe_trigger(plan(), trigger) + " cannot save its state: " + describe_thrown());
      return std::nullopt;
    }
  }
  made.calls.reserve(calls_.size());
  for (auto& [serial, call] : calls_) {
    const Invocation& invocation = *call.invocation;
    made.calls.push_back({plan().functions[invocation.function].spec.name, invocation.inputs,
                          serial, invocation.hop,
                          call.fired_by ? plan().triggers[*call.fired_by].name : ""});
    if (call.gate == Call::Gate::checkpoint) call.gate = Call::Gate::disk;
  }
  for (const auto& [due, item] : delayed_.items()) {
    made.sends.push_back({plan().buckets[item.bucket].name, item.object, due});
  }
  for (const auto& [place, object] : kept_) {
    made.kept.push_back({plan().buckets[place.first].name, object});
  }
  for (const BucketIndex bucket : awaited_) made.awaited.push_back(plan().buckets[bucket].name);
  needs_checkpoint_ = has_unsaved_effect_ = is_tied_to_commit_batch_ = has_unsaved_work_ = false;
  return made;
}

void Request::on_stored() {
  starts_when_stored_ = false;
  for (auto& [serial, call] : calls_) {
    if (call.gate == Call::Gate::disk) release(call);
  }
}

void Request::on_switches() {
  drop_unwatched_waits();
  for (auto& [serial, call] : calls_) {
    if (call.gate == Call::Gate::paused_trigger) release(call);
  }
}

void Request::restore(const Checkpoint& checkpoint, Time side_effects_from) {
  side_effects_from_ = side_effects_from;
  last_serial_ = checkpoint.last_serial;
  invocation_count_ = checkpoint.invocation_count;
  replies_ = checkpoint.replies;
  put_keys_ = {checkpoint.put_keys.begin(), checkpoint.put_keys.end()};
  tolerated_error_ = checkpoint.tolerated_error;
  try {
    restore_parts(checkpoint);
  } catch (const Error& error) {
    return fail(error.what());
  }
  drop_unwatched_waits();
  deliver_delayed();
}

void Request::restore_parts(const Checkpoint& checkpoint) {
  for (const Checkpoint::Call& call : checkpoint.calls) {
    const FunctionIndex function = need(scope_.functions, "function", call.function);
    if (call.serial == 0) {
      begin(function, call.inputs);
    } else {
      launch({info_, call.serial, call.hop, function, 0, call.inputs},
             scope_.triggers.find(call.trigger));
    }
  }
  for (const Checkpoint::Send& send : checkpoint.sends) {
    delayed_.push(send.due, {need(scope_.buckets, "bucket", send.bucket), send.object});
  }
  for (const Checkpoint::Send& kept : checkpoint.kept) {
    if (const auto bucket = scope_.buckets.find(kept.bucket)) {
      kept_[{*bucket, kept.object->ref().key}] = kept.object;
    }
  }
  for (const std::string& name : checkpoint.awaited) {
    const auto bucket = scope_.buckets.find(name);
    if (bucket && plan().buckets[*bucket].is_external) awaited_.push_back(*bucket);
  }
  for (const TriggerImage& image : checkpoint.triggers) {
    scope_.last_object = std::max(scope_.last_object, image.last_object);
    if (image.held.empty() && !scope_.triggers.find(image.name)) continue;
    restore(need(scope_.triggers, "trigger", image.name), image);
  }
  if (checkpoint.late) restore(*checkpoint.late);
}

void Request::restore(const Checkpoint::Late& late) {
  const TriggerIndex trigger = need(scope_.triggers, "trigger", late.trigger);
  if (plan().triggers[trigger].type.drops_late) return;
  const auto bucket = late_bucket_of(plan(), trigger);
  if (!bucket) throw Error{describe_late(plan(), trigger, late, true)};
  for (const ObjectPtr& object : late.objects) pass_on(*bucket, object->ref(), object->payload());
}

void Request::restore(TriggerIndex trigger, const TriggerImage& image) {
  const TriggerPlan& planned = plan().triggers[trigger];
  bool is_restored = false;
  if (planned.type.scope == TriggerType::Scope::request) {
    with_trigger(trigger, [&](TriggerHost& host) { is_restored = host.restore(planned, image); });
  }
  if (is_restored) return;
  for (const ObjectPtr& object : image.held) give(trigger, scope_.renew(*object));
}

}  // namespace sakia::impl
