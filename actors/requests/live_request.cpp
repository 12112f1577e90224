#include "actors/requests/live_request.hpp"

#include "actors/apps/limits.hpp"

#include <algorithm>

namespace sakia::impl {

LivePtr LiveRequest::make(const ServedVersion& version, RequestKind kind, std::string entry,
                          const Checkpoint& first, Time now) {
  auto request = std::make_shared<LiveRequest>();
  request->head.app = version.app->slot->number;
  request->head.deployment = version.stored.number;
  RequestSummary& summary = request->head.summary;
  summary.id = first.request;
  summary.version = version.stored.hash;
  summary.kind = kind;
  summary.entry = std::move(entry);
  summary.created_at = now;
  if (first.deadline != never) summary.deadline = first.deadline;
  if (first.parent.depth > 0) summary.parent = first.parent.request;
  request->params = first.params;
  request->is_of_route = first.repeats != Repeats::freely;
  return request;
}

RequestWrite LiveRequest::next_write(CheckpointPtr checkpoint) {
  if (checkpoint && checkpoint->delta) {
    PutDigests taken;
    for (const std::string& key : checkpoint->put_keys) {
      if (const auto put = puts.find(key); put != puts.end()) taken.emplace_back(*put);
    }
    return {.head = head,
            .blobs = blobs,
            .delta = std::make_shared<const RequestDelta>(
                RequestDelta{std::move(checkpoint), timeline.take_changes(), std::move(taken)})};
  }
  timeline.forget_changes();
  RequestWrite write{.head = head, .body = {.timeline = timeline}};
  if (!checkpoint) write.body.params = params;
  write.body.checkpoint = std::move(checkpoint);
  write.body.puts.assign(puts.begin(), puts.end());
  if (blobs) {
    write.before = RequestState::running;
  } else {
    blobs = std::make_shared<Blobs>();
  }
  write.blobs = blobs;
  return write;
}

void LiveRequest::keep_result(const std::vector<ObjectPtr>& replies) {
  footprint = head.summary.error.size() + timeline.error_bytes() +
              timeline.attempts.capacity() * sizeof(AttemptRecord) +
              timeline.children.capacity() * sizeof(ChildRecord);
  for (const auto& param : params) {
    footprint += sizeof param + param.first.size() + param.second.size();
  }
  for (const auto& put : puts) footprint += sizeof put + put.first.size() + put.second.size();

  std::uint64_t size = 0;
  for (const ObjectPtr& reply : replies) {
    size += reply->ref().size + reply->ref().key.size() + reply->ref().group.size();
  }
  const std::uint64_t overhead = replies.size() * sizeof(StoredObject);
  if (std::max(size, overhead) > limits::recent_result_size) return;
  result.emplace().reserve(replies.size());
  for (const ObjectPtr& reply : replies) {
    result->push_back(
        std::make_shared<StoredObject>(reply->ref(), Payload{reply->payload().bytes()}, nullptr));
  }
  footprint += size + overhead;
}

}  // namespace sakia::impl
