#include "actors/sinks/sink_queue.hpp"

#include "core/units.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {

SinkQueue::SinkQueue(StoredSink stored, std::uint64_t origin)
    : origin_{origin}, position_{std::move(stored.position)}, status_{position_.sink} {
  for (const SinkObjects& row : stored.backlog) {
    for (std::uint64_t number = std::max(row.first, position_.written); number < row.end();
         ++number) {
      push(row.objects[number - row.first], row.origin + number);
    }
  }
  stored_end_ = doubt_end_ = position_.written + items_.size();
  count_backlog();
}

void SinkQueue::push(const ObjectPtr& object, std::uint64_t id) {
  items_.push_back({object, id});
  status_.backlog_bytes += object->payload().size();
}

void SinkQueue::count_backlog() {
  status_.backlog_objects = items_.size();
  status_.is_full = items_.size() >= limits::sink_backlog_objects ||
                    status_.backlog_bytes >= limits::sink_backlog_size;
}

void SinkQueue::add(SinkObjects& objects) {
  objects.first = position_.written + items_.size();
  objects.origin = origin_;
  std::uint64_t id = origin_ + objects.first;
  for (const ObjectPtr& object : objects.objects) push(object, id++);
  count_backlog();
}

void SinkQueue::probe() {
  needs_probe_ = true;
  retry_at_ = Time::min();
  pause_ = {};
  has_lasting_error_ = false;
}

Time SinkQueue::next_write() const {
  const bool has_reason = needs_probe_ || stored_end_ > position_.written;
  return state_ == State::idle && has_reason ? retry_at_ : never;
}

SinkWrite SinkQueue::begin_write(const std::string& kind) {
  SinkWrite write{kind == position_.kind ? position_.text : ""};
  const std::uint64_t count =
      std::min<std::uint64_t>(stored_end_ - position_.written, limits::sink_batch_objects);
  std::uint64_t size = 0;
  while (write.items.size() < count && size < limits::sink_batch_size) {
    size += write.items.emplace_back(items_[write.items.size()]).object->payload().size();
  }
  if (doubt_end_ > position_.written) {
    write.in_doubt = std::min<std::size_t>(doubt_end_ - position_.written, write.items.size());
  }
  state_ = State::writing;
  writing_kind_ = kind;
  writing_count_ = write.items.size();
  needs_probe_ = false;
  return write;
}

void SinkQueue::fail(SinkResult result, Time now) {
  doubt_end_ = std::max(doubt_end_, position_.written + writing_count_);
  ++status_.failures;
  status_.error = std::move(result.error);
  // Then the sink has been replaced meanwhile, and the new one need not wait.
  if (std::exchange(needs_probe_, true)) return;
  has_lasting_error_ = result.is_lasting;
  pause_ = std::clamp(2 * pause_, limits::first_sink_pause, limits::last_sink_pause);
  retry_at_ = now + pause_;
}

std::optional<SinkPosition> SinkQueue::end_write(SinkResult result, Time now) {
  state_ = State::idle;
  auto& [written, text] = result.progress;
  const bool has_moved = text != (writing_kind_ == position_.kind ? position_.text : "");
  if (written > writing_count_) {
    result.error = "it counts more objects as written than it was given";
  } else if (text.size() > limits::sink_position_size) {
    result.error = "its position is longer than " + format_size(limits::sink_position_size);
  } else if (result.error.empty() && written == 0 && writing_count_ > 0 && !has_moved) {
    result.error = "it has written none of its objects";
  }
  if (!result.error.empty()) {
    fail(std::move(result), now);
    return std::nullopt;
  }
  if (written > 0 || !has_moved) {
    status_.error.clear();
    has_lasting_error_ = false;
    pause_ = {};
  }
  if (written == 0 && !has_moved) return std::nullopt;

  needs_probe_ = needs_probe_ || written == 0;
  for (std::size_t i = 0; i < written; ++i) {
    const std::uint64_t size = items_.front().object->payload().size();
    status_.backlog_bytes -= size;
    status_.written_bytes += size;
    items_.pop_front();
  }
  status_.written_objects += written;
  count_backlog();
  position_ = {position_.sink, writing_kind_, std::move(text), position_.written + written};
  state_ = State::storing;
  return position_;
}

}  // namespace sakia::impl
