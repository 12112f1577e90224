// A request moves to another version of its app along with a bucket actor's state, if the actor
// holds objects of it. See `BucketActors`.
#pragma once

#include "buckets/checkpoint.hpp"
#include "buckets/store/store.hpp"

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace sakia::impl {

/// Users see it only if no version can take the request.
inline constexpr std::string_view moving_text = "it had to move to another version of its app";

/// How an engine tells its coordinator.
inline Ended as_moving(Checkpoint checkpoint) {
  Ended ended;
  ended.outcome = {checkpoint.request, Outcome::State::cancelled, std::string{moving_text}};
  ended.last = std::make_shared<const Checkpoint>(std::move(checkpoint));
  return ended;
}

inline bool is_moving(const Ended& ended) {
  return ended.outcome.state == Outcome::State::cancelled && ended.outcome.error == moving_text;
}

/// The same checkpoint, with its objects in that store.
inline CheckpointPtr take_over(AppStore& store, Checkpoint checkpoint) {
  const auto take = [&store](ObjectPtr& object) { object = store.take_over(object); };
  for (Checkpoint::Call& call : checkpoint.calls) std::ranges::for_each(call.inputs, take);
  for (Checkpoint::Send& send : checkpoint.sends) take(send.object);
  for (Checkpoint::Send& kept : checkpoint.kept) take(kept.object);
  for (TriggerImage& image : checkpoint.triggers) std::ranges::for_each(image.held, take);
  std::ranges::for_each(checkpoint.replies, take);
  for (ChildCall& child : checkpoint.children) take(child.input);
  return std::make_shared<const Checkpoint>(std::move(checkpoint));
}

}  // namespace sakia::impl
