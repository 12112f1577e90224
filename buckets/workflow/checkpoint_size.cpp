#include "buckets/workflow/checkpoint_size.hpp"

#include "buckets/store/segment.hpp"

#include <algorithm>
#include <string>
#include <vector>

namespace sakia::impl {
namespace {

/// What one item of a list takes, besides its texts.
constexpr std::uint64_t item_overhead = 32;

std::uint64_t size_of_texts(const std::vector<std::string>& texts) {
  std::uint64_t size = 0;
  for (const std::string& text : texts) size += item_overhead + text.size();
  return size;
}

std::uint64_t size_of_object(const StoredObject& object) {
  const Payload& payload = object.payload();
  return item_overhead + object.ref().key.size() + object.ref().group.size() +
         (payload.block() ? 0 : payload.size());
}

/// What the coordinator holds of a payload in a block, besides the block here.
std::uint64_t copied_size_of(const Payload& payload, const CheckpointPolicy& policy) {
  return payload.size() <= policy.copied_size ? payload.size() : 0;
}

template <class Visit>
void for_each_object(const Checkpoint& checkpoint, Visit visit) {
  for (const Checkpoint::Call& call : checkpoint.calls) std::ranges::for_each(call.inputs, visit);
  for (const Checkpoint::Send& send : checkpoint.sends) visit(send.object);
  for (const Checkpoint::Send& kept : checkpoint.kept) visit(kept.object);
  for (const TriggerImage& image : checkpoint.triggers) std::ranges::for_each(image.held, visit);
  for (const ChildCall& child : checkpoint.children) visit(child.input);
  std::ranges::for_each(checkpoint.replies, visit);
}

/// What a whole checkpoint has once, and each delta again; and the triggers' events.
std::uint64_t size_of_repeated(const Checkpoint& checkpoint) {
  std::uint64_t size =
      delta_overhead + size_of_texts(checkpoint.awaited) + checkpoint.tolerated_error.size();
  for (const TriggerImage& image : checkpoint.triggers) {
    size += item_overhead + image.name.size();
    for (const TriggerEvent& event : image.log) size += metadata_size(event);
  }
  return size;
}

}  // namespace

std::uint64_t metadata_size(const Checkpoint& checkpoint) {
  std::uint64_t size = size_of_repeated(checkpoint) + size_of_texts(checkpoint.put_keys) +
                       item_overhead * checkpoint.calls.size();
  for (const auto& [name, value] : checkpoint.params) size += name.size() + value.size();
  for (const TriggerImage& image : checkpoint.triggers) {
    size += image.signature.size() + image.state.size();
  }
  for_each_object(checkpoint, [&](const ObjectPtr& object) { size += size_of_object(*object); });
  return size;
}

std::uint64_t metadata_size(const TriggerEvent& event) {
  return item_overhead + event.object.key.size() + event.object.group.size() +
         event.function.size() + (event.expectation ? size_of_texts(event.expectation->keys) : 0);
}

void CheckpointSize::add(const Checkpoint& checkpoint, const CheckpointPolicy& policy) {
  metadata_ += metadata_size(checkpoint);
  if (checkpoint.delta) {
    dead_metadata_ +=
        size_of_repeated(checkpoint) + item_overhead * checkpoint.delta->finished_calls.size();
  }
  for_each_object(checkpoint, [&](const ObjectPtr& object) {
    const Payload& payload = object->payload();
    const Block* block = payload.block().get();
    if (block == nullptr) return;
    live_payloads_ += copied_size_of(payload, policy);
    if (++uses_[block] == 1) live_payloads_ += block->extent().size;
  });
}

void CheckpointSize::release(const StoredObject& object, const CheckpointPolicy& policy) {
  dead_metadata_ += size_of_object(object);
  const auto found = uses_.find(object.payload().block().get());
  if (found == uses_.end()) return;
  std::uint64_t died = copied_size_of(object.payload(), policy);
  if (--found->second == 0) {
    died += found->first->extent().size;
    uses_.erase(found);
  }
  live_payloads_ -= died;
  dead_payloads_ += died;
}

void CheckpointSize::release_state(std::uint64_t size) { dead_metadata_ += size; }

bool CheckpointSize::is_mostly_dead(const CheckpointPolicy& policy) const {
  // Dead payloads take room in the object store, so they go sooner. But a byte of metadata takes
  // far more work to write than one of a payload.
  constexpr std::uint64_t metadata_weight = 8;
  const std::uint64_t live = metadata_ - dead_metadata_;
  return dead_metadata_ > std::max(policy.dead_ratio * live, policy.least_dead) ||
         dead_payloads_ > live_payloads_ + std::max(metadata_weight * live, policy.least_dead);
}

}  // namespace sakia::impl
