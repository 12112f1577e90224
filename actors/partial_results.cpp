#include "actors/partial_results.hpp"

#include <algorithm>

namespace sakia::impl {

void PartialResults::on(const Span& span, const Emit& emit) {
  const Key key{span.request, span.serial, span.hop};
  if (!span.published) {
    const auto found = invocations_.find(key);
    if (found != invocations_.end()) on_ended(found->second, span, emit);
    return;
  }
  const auto [found, is_new] = invocations_.try_emplace(key);
  on_published(found->second, span, emit);
  if (!is_new) return;
  oldest_first_.push_back(key);
  if (oldest_first_.size() <= most_invocations) return;
  invocations_.erase(oldest_first_.front());
  oldest_first_.pop_front();
}

bool PartialResults::is_of_same_run(const Writer& writer, const Span& span) {
  return writer.node == span.node && writer.remote_task == span.remote_task;
}

bool PartialResults::is_own(const Writer& writer, const Span& span) {
  return writer.state != Writer::State::returned && is_of_same_run(writer, span) &&
         writer.executor == span.executor && writer.attempt == span.attempt;
}

void PartialResults::on_published(Writers& writers, const Span& span, const Emit& emit) {
  const auto own = std::ranges::find_if(writers, [&](auto& one) { return is_own(one, span); });
  if (own != writers.end()) {
    if (own->state == Writer::State::running) emit(span.attempt, span.published);
    return;
  }
  // An attempt of another run was lost with its node or its owner shard, and one that has returned
  // did not commit after all.
  using enum Writer::State;
  for (Writer& other : writers) {
    if (is_of_same_run(other, span) && other.state != returned) continue;
    if (other.state != lost) emit(other.attempt, std::nullopt);
    // A remote task outlives its owner for a moment, and no later one has its number.
    other.state = other.remote_task != 0 && other.state != returned ? lost : gone;
  }
  std::erase_if(writers, [](const Writer& writer) { return writer.state == gone; });
  writers.push_back({span.node, span.remote_task, span.executor, span.attempt, span.start});
  emit(span.attempt, span.published);
}

void PartialResults::on_ended(Writers& writers, const Span& span, const Emit& emit) {
  using enum Writer::State;
  const auto is_own_and_lost = [&](const Writer& one) {
    return is_own(one, span) && one.state == lost;
  };
  if (std::erase_if(writers, is_own_and_lost) > 0) return;
  const bool has_returned = span.error.empty();
  for (Writer& writer : writers) {
    const Writer::State before = writer.state;
    // The end of an earlier run may come late, and says nothing of the one that replaced it.
    const bool is_beaten =
        is_of_same_run(writer, span) ? has_returned : writer.first_published_at <= span.start;
    if (is_own(writer, span)) {
      writer.state = has_returned ? returned : gone;
      writer.ended_at = span.end;
    } else if (before == returned && writer.ended_at <= span.start) {
      writer.state = gone;
    } else if (before == running && is_beaten) {
      writer.state = lost;
    }
    if (writer.state != before && writer.state != returned) emit(writer.attempt, std::nullopt);
  }
  std::erase_if(writers, [](const Writer& writer) { return writer.state == gone; });
}

}  // namespace sakia::impl
