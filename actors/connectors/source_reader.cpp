#include "actors/connectors/source_reader.hpp"

#include "core/log.hpp"
#include "core/machine.hpp"
#include "core/threads.hpp"

#include <pthread.h>

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr Duration source_refresh_time = std::chrono::seconds{1};
constexpr Duration first_source_pause = std::chrono::milliseconds{100};
constexpr Duration last_source_pause = std::chrono::seconds{5};

}  // namespace

std::uint64_t SourceReader::most_size() {
  static const std::uint64_t size =
      std::clamp<std::uint64_t>(4 * usable_cores(), 16, 256) * limits::mib;
  return size;
}

SourceReader::SourceReader(Setup setup, const NodeOptions& node)
    : setup_{std::move(setup)},
      context_{{setup_.app.plan, "source", plan_.name, setup_.is_bounded}, node},
      collector_{{.read = {.source = plan_.name, .is_bounded = setup_.is_bounded},
                  .idle = setup_.is_bounded ? Duration{} : plan_.idle,
                  .store = setup_.app.store,
                  .positions = setup_.positions,
                  .on_step = std::bind_front(&SourceReader::add_step, this)}},
      thread_{start_thread([this] { run(); })} {}

std::vector<SourceStep> SourceReader::take_steps() {
  const std::lock_guard lock{mutex_};
  taken_.count += std::exchange(queued_.count, 0);
  taken_.size += std::exchange(queued_.size, 0);
  return std::exchange(steps_, {});
}

void SourceReader::set_load(SourceLoad load, bool must_wait) {
  const std::lock_guard lock{mutex_};
  taken_ = load;
  must_wait_ = must_wait;
  if (may_read()) changed_.notify_one();
}

void SourceReader::on_stored(const SourcePositions& positions) {
  const std::lock_guard lock{mutex_};
  for (const auto& [partition, position] : positions) stored_[partition] = position;
}

void SourceReader::catch_up(std::uint64_t round) {
  const std::lock_guard lock{mutex_};
  if (std::exchange(round_, round) != round) interrupt();
}

bool SourceReader::has_caught_up(std::uint64_t round) const {
  const std::lock_guard lock{mutex_};
  return (caught_up_round_ == round || (has_ended_ && error_.empty() && !is_stopping_)) &&
         steps_.empty();
}

void SourceReader::stop() {
  const std::lock_guard lock{mutex_};
  steps_.clear();
  if (!std::exchange(is_stopping_, true)) interrupt();
}

void SourceReader::join() {
  stop();
  if (thread_.joinable()) thread_.join();
}

void SourceReader::interrupt() {
  changed_.notify_one();
  if (source_ != nullptr) source_->wake();
}

bool SourceReader::has_ended() const {
  const std::lock_guard lock{mutex_};
  return has_ended_ && steps_.empty();
}

SourceStatus SourceReader::status(std::size_t most_listed) const {
  SourceStatus status = collector_.status(most_listed);
  if (!status.error.empty()) status.error = context_.redacted(status.error);
  for (SourceStatus::Partition& one : status.partitions) {
    if (!one.status.error.empty()) one.status.error = context_.redacted(one.status.error);
  }
  const std::lock_guard lock{mutex_};
  status.unit = unit_;
  if (!error_.empty()) status.error = error_;
  return status;
}

void SourceReader::run() {
  ::pthread_setname_np(::pthread_self(), "source");
  for (bool goes_on = true; goes_on;) {
    try {
      read_source();
      goes_on = false;
    } catch (const std::exception& error) {
      goes_on = rest_after(error.what(), dynamic_cast<const Fatal*>(&error) != nullptr);
    } catch (...) {
      goes_on = rest_after("it threw something that is no std::exception", false);
    }
  }
  {
    const std::lock_guard lock{mutex_};
    has_ended_ = true;
  }
  setup_.on_news();
}

void SourceReader::read_source() {
  const std::unique_ptr<StreamSource> source = plan_.open(context_);
  if (!source) throw Fatal{"its kind opened nothing"};
  const auto show = [this](StreamSource* shown) {
    const std::lock_guard lock{mutex_};
    source_ = shown;
    if (shown != nullptr) unit_ = shown->unit();
    return !is_stopping_;
  };
  const std::shared_ptr<void> hide{nullptr, [&](void*) { show(nullptr); }};
  if (!show(source.get())) return;
  SourcePositions positions = collector_.positions();
  std::erase_if(positions, [](const auto& entry) { return entry.second.empty(); });
  source->start(positions);
  collector_.restart_silence();

  for (bool has_more = true; has_more;) {
    const Turn turn = await_turn();
    if (turn.kind == Turn::Kind::stop) return;
    if (!turn.stored.empty()) source->on_stored(turn.stored);
    if (turn.kind == Turn::Kind::refresh) {
      source->refresh(collector_);
      collector_.restart_silence();
      collector_.end_call(false);
      continue;
    }
    has_more = source->read(collector_, std::min(collector_.time_to_wait(), source_refresh_time));
    collector_.end_call(true, !has_more);
    end_read(turn.round);
  }
}

bool SourceReader::may_read() const {
  return !must_wait_ && (round_ == 0 || caught_up_round_ != round_) &&
         queued_.count + taken_.count < most_requests && queued_.size + taken_.size < most_size();
}

SourceReader::Turn SourceReader::await_turn() {
  std::unique_lock lock{mutex_};
  const bool reads =
      changed_.wait_for(lock, source_refresh_time, [this] { return is_stopping_ || may_read(); });
  if (is_stopping_) return {Turn::Kind::stop};
  return {reads ? Turn::Kind::read : Turn::Kind::refresh, round_, std::exchange(stored_, {})};
}

void SourceReader::end_read(std::uint64_t round) {
  pause_ = {};
  const bool has_caught_up = round != 0 && collector_.is_at_end();
  {
    const std::lock_guard lock{mutex_};
    error_.clear();
    if (has_caught_up) caught_up_round_ = round;
  }
  if (has_caught_up) setup_.on_news();
}

bool SourceReader::rest_after(const std::string& error, bool is_fatal) {
  collector_.end_call(false);
  const std::string text = error.empty() ? "it failed" : context_.redacted(error);
  std::unique_lock lock{mutex_};
  if (is_stopping_) return false;
  if (std::exchange(error_, text) != text && setup_.tries_again) {
    log(LogLevel::error, context_.title() + " cannot read: " + text, {setup_.app.plan->spec.name});
  }
  if (is_fatal || !setup_.tries_again) return false;
  pause_ = std::clamp(2 * pause_, first_source_pause, last_source_pause);
  return !changed_.wait_for(lock, pause_, [this] { return is_stopping_; });
}

void SourceReader::add_step(SourceStep step) {
  {
    const std::lock_guard lock{mutex_};
    if (is_stopping_) return;
    ++queued_.count;
    queued_.size += step.size;
    steps_.push_back(std::move(step));
    if (steps_.size() > 1) return;
  }
  setup_.on_news();
}

}  // namespace sakia::impl
