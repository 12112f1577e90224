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

bool PartialResults::is_own(const Writer& writer, const Span& span) {
  return writer.state != Writer::State::returned && writer.node == span.node &&
         writer.executor == span.executor && writer.attempt == span.attempt;
}

void PartialResults::on_published(Writers& writers, const Span& span, const Emit& emit) {
  const auto own = std::ranges::find_if(writers, [&](auto& one) { return is_own(one, span); });
  if (own != writers.end()) {
    if (own->state == Writer::State::running) emit(span.attempt, span.published);
    return;
  }
  // Hedged attempts run on one node. So an attempt elsewhere was lost with its node, and one that
  // has returned did not commit after all.
  std::erase_if(writers, [&](const Writer& other) {
    if (other.node == span.node && other.state != Writer::State::returned) return false;
    if (other.state != Writer::State::lost) emit(other.attempt, std::nullopt);
    return true;
  });
  writers.push_back({span.node, span.executor, span.attempt});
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
    if (is_own(writer, span)) {
      writer.state = has_returned ? returned : gone;
      writer.ended_at = span.end;
    } else if (before == returned && writer.ended_at <= span.start) {
      writer.state = gone;
    } else if (before == running && (has_returned || writer.node != span.node)) {
      writer.state = lost;
    }
    if (writer.state != before && writer.state != returned) emit(writer.attempt, std::nullopt);
  }
  std::erase_if(writers, [](const Writer& writer) { return writer.state == gone; });
}

}  // namespace sakia::impl
