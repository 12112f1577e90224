#include "actors/remote/span_outbox.hpp"

#include <algorithm>
#include <string>
#include <utility>

namespace sakia::impl {

bool SpanOutbox::admit(const message::Span& span) {
  const std::uint64_t size = std::max<std::uint64_t>(span.published->size(), 128);
  const auto own = unconfirmed_.find(span.request);
  const std::uint64_t own_size = own == unconfirmed_.end() ? 0 : own->second;
  if (own_size + size > most_of_request || unconfirmed_size_ + size > most_of_all) return false;
  unconfirmed_[span.request] += size;
  unconfirmed_size_ += size;
  unsent_sizes_[span.request] += size;
  return true;
}

void SpanOutbox::add(message::Span span) {
  // Also for a gap, since its confirmation makes up for any that was lost.
  if (span.published && unsent_.number == 0) unsent_.number = ++last_number_;
  if (span.published && span.missed == 0 && !admit(span)) {
    std::string{}.swap(*span.published);
    span.missed = 1;
  }
  if (span.missed == 0) {
    open_gaps_.erase(span.request);
  } else if (const auto [gap, is_new] = open_gaps_.try_emplace(span.request, unsent_.spans.size());
             !is_new) {
    unsent_.spans[gap->second].missed += span.missed;
    return;
  }
  unsent_.spans.push_back(std::move(span));
}

message::Spans SpanOutbox::take() {
  if (!unsent_sizes_.empty()) sent_.push_back({unsent_.number, std::exchange(unsent_sizes_, {})});
  open_gaps_.clear();
  return std::exchange(unsent_, {});
}

void SpanOutbox::on(const message::SpansTaken& taken) {
  for (; !sent_.empty() && sent_.front().number <= taken.number; sent_.pop_front()) {
    for (const auto& [request, size] : sent_.front().sizes) {
      unconfirmed_size_ -= size;
      if ((unconfirmed_[request] -= size) == 0) unconfirmed_.erase(request);
    }
  }
}

}  // namespace sakia::impl
