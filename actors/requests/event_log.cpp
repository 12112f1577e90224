#include "actors/requests/event_log.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

std::uint64_t footprint_of_event(const RequestEvent& event) {
  return sizeof event + event.function.size() + event.bytes.size();
}

}  // namespace

void EventLog::add(RequestEvent event) {
  event.id = ++last_;
  size_ += footprint_of_event(event);
  events_.push_back(std::move(event));
  wake_readers();
}

void EventLog::trim(std::uint64_t size) {
  for (; size_ > size; events_.pop_front()) size_ -= footprint_of_event(events_.front());
}

std::optional<RequestEvent> EventLog::after(std::uint64_t id) const {
  if (id != 0 && id < base_) return RequestEvent{.kind = RequestEvent::Kind::reset, .id = base_};
  id = std::max(id, base_);
  if (id >= last_) return std::nullopt;
  const std::uint64_t last_dropped = last_ - events_.size();
  if (id >= last_dropped) return events_[id - last_dropped];
  return RequestEvent{
      .kind = RequestEvent::Kind::gap, .missed = last_dropped - id, .id = last_dropped};
}

void EventLog::close(RequestState state) {
  end_ = state;
  wake_readers();
}

void EventLog::notify(const std::shared_ptr<std::function<void()>>& wake) {
  std::erase_if(readers_, [](const auto& reader) { return reader.expired(); });
  readers_.push_back(wake);
}

void EventLog::wake_readers() {
  for (const auto& reader : readers_) {
    if (const auto wake = reader.lock()) (*wake)();
  }
}

}  // namespace sakia::impl
