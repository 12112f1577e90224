#include "actors/remote/version_context.hpp"

#include "actors/remote/message_objects.hpp"

#include <algorithm>

namespace sakia::impl {

VersionContext::VersionContext(PeerOutbox& to, AppHandle loaded)
    : outbox{to}, app{std::move(loaded)}, object_directory{outbox, app.id, app.store} {
  for (const TriggerPlan& trigger : app.plan->triggers) {
    has_bucket_actors = has_bucket_actors || trigger.type.scope == TriggerType::Scope::actor;
    has_one_owner = has_one_owner || has_bucket_actors || trigger.keeps_order();
  }
  // The order of a group and the permits of a rate are kept by the scheduler of the requests' node.
  has_one_owner =
      has_one_owner || std::ranges::any_of(app.plan->spec.functions, &FunctionSpec::is_gated);
}

void VersionContext::send_spans(NodeId to) {
  const auto waiting = spans.find(to);
  if (waiting == spans.end() || !waiting->second.has_unsent()) return;
  outbox.send(to, {waiting->second.take(), {id}});
}

std::vector<ObjectPtr> VersionContext::send(NodeId to, Message message) {
  if (!outbox.is_up(to)) return {};
  activate();
  send_spans(to);
  auto [objects, positions] = detach_objects(message);
  Envelope envelope{id, object_directory.describe(objects), std::move(positions)};
  std::vector<ObjectPtr> offered;
  for (std::size_t i = 0; i < objects.size(); ++i) {
    if (envelope.objects[i].locator) offered.push_back(std::move(objects[i]));
  }
  outbox.send(to, {std::move(message), std::move(envelope)});
  if (addressees.empty() || addressees.back() != to) addressees.push_back(to);
  return offered;
}

const Footprint& VersionContext::footprint(FunctionIndex entry) {
  const auto [found, is_new] = footprints_.try_emplace(entry);
  if (is_new) found->second = footprint_of(*app.plan, entry);
  return found->second;
}

bool VersionContext::must_overflow(const Commit& commit) const {
  if (app.store->budget().overflow->in_blocks == 0) return false;
  if (has_bucket_actors || outbox.peers == nullptr) return false;
  return std::ranges::any_of(commit.calls, [&](const auto& call) {
    const auto* sent = std::get_if<Commit::Send>(&call);
    return sent != nullptr && app.store->has_overflowed(sent->object->payload());
  });
}

void VersionContext::overflow(Commit commit, std::function<void(Commit)> done) {
  std::vector<ObjectPtr> objects;
  for (auto& call : commit.calls) {
    if (auto* sent = std::get_if<Commit::Send>(&call)) objects.push_back(std::move(sent->object));
  }
  object_directory.overflow(std::move(objects),
                            [this, commit = std::move(commit),
                             done = std::move(done)](std::vector<ObjectPtr> moved) mutable {
                              auto next = moved.begin();
                              for (auto& call : commit.calls) {
                                auto* sent = std::get_if<Commit::Send>(&call);
                                if (sent != nullptr)
                                  sent->object = std::const_pointer_cast<StoredObject>(*next++);
                              }
                              scheduler.wake();
                              outbox.wake();
                              done(std::move(commit));
                            });
}

void VersionContext::lose(const FetchFailure& failure, const std::vector<RequestId>& requests) {
  if (!loss) loss = loss_of(failure, requests);
  activate();
  outbox.wake();
}

VersionContext::Loss loss_of(const FetchFailure& failure, const std::vector<RequestId>& requests) {
  VersionContext::Loss loss{"an object cannot be fetched from another node: " + failure.text};
  for (const RequestId request : requests) {
    loss.culprits.emplace_back(news::Culprit{request, !failure.is_store_full});
  }
  return loss;
}

}  // namespace sakia::impl
