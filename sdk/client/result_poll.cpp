#include "sdk/client/result_poll.hpp"

#include "buckets/store/segment.hpp"
#include "core/limits.hpp"
#include "sdk/client/routes.hpp"

#include <limits>
#include <memory>
#include <utility>

namespace sakia::impl::remote {
namespace {

std::shared_ptr<const Block> map(Spool spool) {
  const std::uint64_t size = spool.size();
  if (size == 0) return nullptr;
  auto segment =
      std::make_shared<Segment>(SegmentKind::input, std::move(spool).release(), size,
                                std::make_shared<Quota>(std::numeric_limits<std::uint64_t>::max()));
  const Extent whole{segment->allocate(size).value(), size};
  return std::make_shared<const Block>(std::move(segment), whole);
}

}  // namespace

ResultPoll::ResultPoll(const std::string& request, Duration hold)
    : exchange_{result_exchange(request, hold, *this)} {
  exchange_.headers.push_back("Accept: " + std::string{objects_media_type});
}

std::optional<Outcome> ResultPoll::outcome(const Response& response) {
  std::optional<Outcome> outcome = outcome_in(response);
  if (!outcome) return outcome;
  parser_->finish();
  const auto block = map(std::move(spool_));
  for (Reply& reply : replies_) {
    ObjectHead& head = reply.head;
    outcome->replies.push_back(
        std::make_shared<StoredObject>(ObjectRef{.key = std::move(head.key),
                                                 .group = std::move(head.group),
                                                 .event_time = head.event_time},
                                       reply.offset ? Payload{block, *reply.offset, *head.size}
                                                    : Payload{std::exchange(reply.bytes, {})},
                                       nullptr));
  }
  return outcome;
}

void ResultPoll::restart() {
  parser_.emplace(static_cast<ObjectSink&>(*this));
  replies_.clear();
  in_memory_ = 0;
  spool_ = {};
}

void ResultPoll::begin_object(ObjectHead head) {
  const std::uint64_t size = *head.size;
  Reply& reply = replies_.emplace_back(Reply{.head = std::move(head)});
  if (size > inline_size && in_memory_ + size > limits::client_memory) {
    reply.offset = spool_.size();
  } else {
    in_memory_ += size;
    reply.bytes.reserve(size);
  }
}

void ResultPoll::append(std::string_view bytes) {
  if (replies_.back().offset) {
    spool_.append(bytes);
  } else {
    replies_.back().bytes += bytes;
  }
}

}  // namespace sakia::impl::remote
