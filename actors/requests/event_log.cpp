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
  event.id = last_ += event.kind == RequestEvent::Kind::gap ? event.missed : 1;
  size_ += footprint_of_event(event);
  events_.push_back(std::move(event));
  wake_readers();
}

void EventLog::trim(std::uint64_t size) {
  for (; size_ > size; events_.pop_front()) {
    size_ -= footprint_of_event(events_.front());
    last_dropped_ = events_.front().id;
  }
}

std::optional<RequestEvent> EventLog::after(std::uint64_t id) const {
  if (id != 0 && id < base_) return RequestEvent{.kind = RequestEvent::Kind::reset, .id = base_};
  id = std::max(id, base_);
  if (id >= last_) return std::nullopt;
  if (id >= last_dropped_) return *std::ranges::upper_bound(events_, id, {}, &RequestEvent::id);
  return RequestEvent{
      .kind = RequestEvent::Kind::gap, .missed = last_dropped_ - id, .id = last_dropped_};
}

void EventLog::close(RequestState state) {
  end_ = state;
  wake_readers();
}

EventLog EventLog::copy() const {
  EventLog same = *this;
  same.readers_.clear();
  return same;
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
