#include "actors/remote/remote_shard.hpp"

#include "actors/remote/codec.hpp"
#include "core/answer.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// How long the coordinator may wait to hear that there is room again, or no longer, or of a
/// guest's attempt, whose request may be about to end. Other changes and attempts can wait for the
/// second.
constexpr Duration soon = std::chrono::milliseconds{5};
constexpr Duration by_and_by = std::chrono::milliseconds{100};
/// Keeps actors that fail at once from taking the whole thread.
constexpr Duration restart_pause = std::chrono::milliseconds{100};
/// Between two `Want`s. It doubles while they bring nothing.
constexpr Duration first_want_pause = std::chrono::milliseconds{2};
constexpr Duration last_want_pause = std::chrono::milliseconds{250};
/// Hops in place are faster than a network, and a timeline has no room for so many.
constexpr std::uint64_t most_reported_hops = 1000;

}  // namespace

Tenant::Tenant(Outpost& outpost, NodeId coordinator, std::shared_ptr<void> files)
    : outpost_{outpost},
      post_{outpost.post},
      coordinator_{coordinator},
      files_{std::move(files)},
      epoch_{post_.draw()} {
  post_.wake();
}

template <class T>
std::shared_ptr<T> Tenant::answer(Errand errand, T initial) {
  auto made = answer_with(std::move(initial), [this, life = std::weak_ptr{life_}](T&& value) {
    if (life.expired()) return;
    const auto open = unanswered_.extract(&value);
    if (open) outpost_.send(coordinator_, message::Answer{open.mapped(), std::move(value)});
  });
  unanswered_[made.get()] = errand;
  return made;
}

void Tenant::on(message::Tell& told) {
  if (told.epoch != epoch_) return;
  if (auto* resume = std::get_if<message::Resume>(&told.event)) {
    unsent_.emplace_back(
        event::Resume{std::move(resume->checkpoint), post_.now() + resume->side_effects_wait});
    --told_room_;  // As the coordinator has counted it.
  } else if (const auto* cancel = std::get_if<message::Cancel>(&told.event)) {
    unsent_.emplace_back(event::Cancel{cancel->request});
  } else if (const auto* control = std::get_if<message::Control>(&told.event)) {
    unsent_.emplace_back(event::Control{control->controls});
  } else if (auto* into = std::get_if<message::PutInto>(&told.event)) {
    unsent_.emplace_back(event::PutInto{std::make_shared<const Put>(std::move(into->put)),
                                        answer(into->errand, PutResult::try_again)});
  } else if (const auto* inspect = std::get_if<message::Inspect>(&told.event)) {
    if (inspect->request) {
      unsent_.emplace_back(
          event::InspectRequest{*inspect->request, answer(inspect->errand, RequestActivity{})});
      return;
    }
    unsent_.emplace_back(
        event::InspectApp{answer(inspect->errand, idle_activity(*outpost_.app.plan))});
  } else {
    unsent_.emplace_back(event::Stored{});
  }
}

void Tenant::on(const message::Restart& restart) {
  if (restart.epoch == epoch_ && !outpost_.loss) outpost_.loss = {restart.cause};
}

void Tenant::on(const message::Shortlist& list) {
  for (const auto& [worker, room] : list.workers) {
    if (!post_.is_up(worker)) continue;
    outpost_.roster.hear_of(worker, room);
    outpost_.needs_dispatch = true;
    if (room <= 0) continue;
    want_pause_ = {};
    next_want_ = std::min(next_want_, post_.now() + first_want_pause);
  }
}

void Tenant::want(std::size_t count) {
  const Time now = post_.now();
  if (now < next_want_) return;
  want_pause_ = std::clamp(2 * want_pause_, first_want_pause, last_want_pause);
  next_want_ = now + want_pause_;
  outpost_.send(coordinator_, message::Want{count});
}

void Tenant::hear(std::vector<News> news) {
  send_spans();
  for (News& item : news) {
    if (auto* ended = std::get_if<Ended>(&item)) {
      tell(std::move(*ended));
    } else if (const auto* culprit = std::get_if<news::Culprit>(&item)) {
      tell(message::Culprit{*culprit});
    } else if (const auto* cut = std::get_if<std::shared_ptr<news::Cut>>(&item)) {
      message::Cut told{std::move((*cut)->changes), std::move((*cut)->forwarded)};
      for (const auto& put : (*cut)->puts) {
        told.puts.push_back(unanswered_.extract(put.get()).mapped());
      }
      tell(std::move(told));
    }
  }
}

void Tenant::tell(decltype(message::News::news) news) {
  const Errand errand{post_.draw()};
  auto offered = outpost_.send(coordinator_, message::News{errand, std::move(news)});
  if (!offered.empty()) pinned_[errand] = std::move(offered);
}

void Tenant::lose(const std::string& cause) {
  const Time now = post_.now();
  unanswered_.clear();
  unsent_.clear();
  epoch_ = post_.draw();
  cause_ = cause;
  ready_at_ = std::max(now, last_loss_ + restart_pause);
  last_loss_ = now;
  post_.wake();
}

void Tenant::add(const Span& span, bool is_guest) {
  if (span.hop >= most_reported_hops && span.error.empty()) return;
  spans_.push_back({span.request, span.function_index, span.serial, span.hop, span.attempt,
                    span.executor, span.start, span.end, std::string{span.error}});
  plan_report(is_guest ? soon : by_and_by);
}

void Tenant::send_spans() {
  if (!spans_.empty()) outpost_.send(coordinator_, message::Spans{std::exchange(spans_, {})});
}

void Tenant::note_room(std::int64_t room) {
  if (room == told_room_) return;
  plan_report((room > 0) != (told_room_ > 0) || room == no_room ? soon : by_and_by);
}

void Tenant::plan_report(Duration delay) {
  const Time time = post_.now() + delay;
  if (report_at_ <= time) return;
  report_at_ = time;
  post_.wake();
}

void Tenant::report(Time now, std::int64_t room) {
  if (ready_at_ <= now) {
    ready_at_ = never;
    outpost_.send(coordinator_, message::Ready{epoch_, cause_});
    post_.defer([] {});  // Visits may have waited for it.
  }
  auto& addressees = outpost_.addressees;
  if (std::ranges::find(addressees, coordinator_) == addressees.end()) {
    if (report_at_ > now) return;
    if (room != told_room_) addressees.push_back(coordinator_);
  }
  send_spans();
  told_room_ = room;
  report_at_ = never;
}

}  // namespace sakia::impl
