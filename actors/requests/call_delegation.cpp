#include "actors/requests/call_delegation.hpp"

#include "buckets/collections/collection_catalog.hpp"

namespace sakia::impl {

void CallDelegation::connect(const ServedAppPtr& app, CollectionCatalog& catalog) {
  catalog.delegable_version =
      std::bind_front(&CallDelegation::delegable_version, this, std::weak_ptr{app});
  catalog.on_ends = std::bind_front(&RequestRecorder::on_distant_ends, &recorder_);
  catalog.start = std::bind_front(&CallDelegation::start, this, app->name());
}

std::uint64_t CallDelegation::delegable_version(const std::weak_ptr<ServedApp>& served) const {
  const ServedAppPtr app = served.lock();
  if (!app || app->is_gone() || context_.phase != ServicePhase::serving) return 0;
  if (ChildOutbox::is_full(*app)) return 0;  // Its calls come here, and are refused.
  const Rollout& rollout = app->rollout;
  // Other nodes can neither share traffic between two versions nor wait for a hand-over.
  const bool is_steady = rollout.candidate() == 0 && !app->storage->is_leaving &&
                         !(rollout.watch() && rollout.watch()->needs_all_edge_requests()) &&
                         !app->record().controls.is_paused;
  return is_steady ? rollout.current() : 0;
}

void CallDelegation::start(const std::string& app, const RemoteAsyncCall& call,
                           const std::function<void(std::string)>& done) {
  Answer<AdmittedInput> admitted = answer_of<AdmittedInput>([&] {
    Answer<AdmittedInput> opened =
        admission_.admit(app,
                         {.entry = call.entry,
                          .is_async = true,
                          .idempotency_key = call.idempotency_key,
                          .params = call.params,
                          .is_later_step = true,
                          .attribution = {FailureAttribution::Kind::none}},
                         call.input.size());
    if (auto* input = std::get_if<AdmittedInput>(&opened)) input->add({}, call.input);
    return opened;
  });
  if (const auto* refusal = std::get_if<Refusal>(&admitted)) return done(refusal->detail);
  starter_.call(std::get<AdmittedInput>(std::move(admitted)), [done](const auto& answer) {
    const auto* refusal = std::get_if<Refusal>(&answer);
    done(refusal == nullptr ? "" : refusal->detail);
  });
}

}  // namespace sakia::impl
