#include "actors/remote/remote_shard.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// How long the coordinator may wait to hear that there are free slots again, or no longer, of a
/// publication, or of a remote task's attempt. Other changes and attempts can wait for the second.
constexpr Duration soon = std::chrono::milliseconds{5};
constexpr Duration by_and_by = std::chrono::milliseconds{100};
/// Keeps actors that fail at once from taking the whole thread.
constexpr Duration restart_pause = std::chrono::milliseconds{100};
/// Between two `Want`s. It doubles while they bring nothing.
constexpr Duration first_want_pause = std::chrono::milliseconds{2};
constexpr Duration last_want_pause = std::chrono::milliseconds{250};
constexpr std::size_t most_publishers = 10'000;

}  // namespace

RemoteShard::RemoteShard(VersionContext& context, NodeId coordinator, std::shared_ptr<void> files)
    : context_{context},
      outbox_{context.outbox},
      coordinator_{coordinator},
      files_{std::move(files)},
      epoch_{outbox_.draw()} {
  outbox_.wake();
}

template <class T>
std::shared_ptr<T> RemoteShard::answer(RemoteTaskId task_id, T initial) {
  // Another actor may be the last to let go of it, so the answer goes by way of this one's mailbox.
  const auto on_release = [this, life = std::weak_ptr{life_}, post = outbox_.options.post](T* raw) {
    const std::shared_ptr<T> value{raw};
    if (life.expired()) return;
    post(to_coordinator::Job{[this, life, value] {
      if (life.expired()) return;
      const auto open = unanswered_.extract(value.get());
      if (open) context_.send(coordinator_, message::Answer{open.mapped(), std::move(*value)});
    }});
  };
  std::shared_ptr<T> made{new T{std::move(initial)}, on_release};
  unanswered_[made.get()] = task_id;
  return made;
}

void RemoteShard::on(message::Tell& told) {
  if (told.epoch != epoch_) return;
  if (auto* resume = std::get_if<message::Resume>(&told.event)) {
    unsent_.emplace_back(event::StartRequest{std::move(resume->checkpoint),
                                             outbox_.now() + resume->side_effects_wait});
    --told_free_slots_;  // As the coordinator has counted it.
  } else if (const auto* cancel = std::get_if<message::Cancel>(&told.event)) {
    unsent_.emplace_back(event::Cancel{cancel->request});
  } else if (auto* result = std::get_if<event::ChildResult>(&told.event)) {
    unsent_.emplace_back(std::move(*result));
  } else if (const auto* control = std::get_if<message::Control>(&told.event)) {
    unsent_.emplace_back(event::Control{control->controls});
  } else if (auto* into = std::get_if<message::PutInto>(&told.event)) {
    unsent_.emplace_back(event::PutInto{std::make_shared<const Put>(std::move(into->put)),
                                        answer(into->task_id, PutResult::try_again)});
  } else if (const auto* inspect = std::get_if<message::Inspect>(&told.event)) {
    if (inspect->request) {
      unsent_.emplace_back(
          event::InspectRequest{*inspect->request, answer(inspect->task_id, RequestActivity{})});
      return;
    }
    unsent_.emplace_back(
        event::InspectApp{answer(inspect->task_id, idle_activity(*context_.app.plan))});
  } else {
    unsent_.emplace_back(event::Stored{});
  }
}

void RemoteShard::on(const message::Restart& restart) {
  if (restart.epoch == epoch_ && !context_.loss) context_.loss = {restart.cause};
}

void RemoteShard::on(const message::Shortlist& list) {
  for (const auto& [worker, free_slots] : list.workers) {
    if (!outbox_.is_up(worker)) continue;
    context_.load_table.hear_of(worker, free_slots);
    context_.needs_placing = true;
    if (free_slots <= 0) continue;
    want_pause_ = {};
    next_want_ = std::min(next_want_, outbox_.now() + first_want_pause);
  }
}

void RemoteShard::want(std::size_t count) {
  const Time now = outbox_.now();
  if (now < next_want_) return;
  want_pause_ = std::clamp(2 * want_pause_, first_want_pause, last_want_pause);
  next_want_ = now + want_pause_;
  context_.send(coordinator_, message::Want{count});
}

void RemoteShard::hear(std::vector<News> news) {
  for (News& item : news) {
    if (auto* ended = std::get_if<Ended>(&item)) {
      tell(std::move(*ended));
    } else if (const auto* culprit = std::get_if<news::Culprit>(&item)) {
      tell(message::Culprit{*culprit});
    } else if (const auto* commit_batch = std::get_if<std::shared_ptr<news::CommitBatch>>(&item)) {
      message::CommitBatch told{std::move((*commit_batch)->changes),
                                std::move((*commit_batch)->forwarded)};
      for (const auto& put : (*commit_batch)->puts) {
        told.puts.push_back(unanswered_.extract(put.get()).mapped());
      }
      tell(std::move(told));
    }
  }
}

void RemoteShard::tell(decltype(message::News::news) news) {
  const RemoteTaskId task_id{outbox_.draw()};
  auto offered = context_.send(coordinator_, message::News{task_id, std::move(news)});
  if (!offered.empty()) pinned_[task_id] = std::move(offered);
}

void RemoteShard::lose(const std::string& cause) {
  const Time now = outbox_.now();
  unanswered_.clear();
  unsent_.clear();
  epoch_ = outbox_.draw();
  cause_ = cause;
  ready_at_ = std::max(now, last_loss_ + restart_pause);
  last_loss_ = now;
  outbox_.wake();
}

void RemoteShard::add(message::Span span, std::optional<NodeId> owner) {
  if (span.task_id == RemoteTaskId{}) return queue(coordinator_, std::move(span));
  if (!owner) {
    if (span.published) return;  // The attempt is being cancelled.
    const auto former = publishers_.find(span.task_id);
    owner = former != publishers_.end() ? former->second : coordinator_;
  } else if (span.published && publishers_.emplace(span.task_id, *owner).second) {
    oldest_publishers_.push_back(span.task_id);
    if (oldest_publishers_.size() > most_publishers) {
      publishers_.erase(oldest_publishers_.front());
      oldest_publishers_.pop_front();
    }
  }
  queue(*owner, std::move(span));
}

void RemoteShard::on(NodeId from, message::Spans& spans) {
  for (message::Span& span : spans.spans) {
    span.node = from;
    queue(coordinator_, std::move(span));
  }
}

void RemoteShard::queue(NodeId to, message::Span span) {
  if (!outbox_.is_up(to)) return;
  plan_report(span.published || span.task_id != RemoteTaskId{} ? soon : by_and_by);
  context_.spans[to].add(std::move(span));
}

void RemoteShard::note_free_slots(std::int64_t free_slots) {
  if (free_slots == told_free_slots_) return;
  plan_report(
      (free_slots > 0) != (told_free_slots_ > 0) || free_slots == no_free_slots ? soon : by_and_by);
}

void RemoteShard::plan_report(Duration delay) {
  const Time time = outbox_.now() + delay;
  if (report_at_ <= time) return;
  report_at_ = time;
  outbox_.wake();
}

void RemoteShard::report(Time now, std::int64_t free_slots) {
  if (ready_at_ <= now) {
    ready_at_ = never;
    context_.send(coordinator_, message::Ready{epoch_, cause_});
    outbox_.defer([] {});  // Edge requests may have waited for it.
  }
  auto& addressees = context_.addressees;
  if (std::ranges::find(addressees, coordinator_) == addressees.end()) {
    if (report_at_ > now) return;
    if (free_slots != told_free_slots_) addressees.push_back(coordinator_);
  }
  for (const auto& [node, waiting] : context_.spans) context_.send_spans(node);
  told_free_slots_ = free_slots;
  report_at_ = never;
}

}  // namespace sakia::impl
