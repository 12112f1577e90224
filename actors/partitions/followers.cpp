#include "actors/partitions/followers.hpp"

#include "actors/apps/limits.hpp"
#include "actors/divisible.hpp"
#include "core/answer.hpp"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

namespace sakia::impl {
namespace {

/// From a follower's news to the exchange that fetches it.
constexpr Duration report_delay = std::chrono::milliseconds{20};
/// Between two looks at a watch that keeps all calls at the home.
constexpr Duration watch_poll_time = std::chrono::seconds{1};

/// Whom terms are for.
enum class Reach { shard, node };

bool can_be_followed(const VersionPtr& version, Reach reach) {
  if (!version) return false;
  return reach == Reach::node ? version->may_span_nodes : version->may_span_shards;
}

/// Only the home can compare two versions on visitors' requests, by replays and trials.
bool compares_visitors(const ServedApp& app) {
  const auto& watch = app.rollout.watch();
  if (!watch || app.follower) return false;
  return app.candidate ? !app.candidate->handle.plan->spec.routes.empty()
                       : watch->needs_all_edge_requests();
}

bool may_take_calls(const ServedApp& app, Reach reach) {
  // A drain closes windows once the home has no request, so no other shard may have one.
  if (app.drains > 0 && app.is_fed_by_shards()) return false;
  return can_be_followed(app.current, reach) &&
         (!app.candidate || can_be_followed(app.candidate, reach)) && !compares_visitors(app) &&
         (!app.follower || app.is_spread);
}

OfferedVersion offer_of(const ServedVersion& version) {
  return {version.stored, version.handle, version.service, version.routes};
}

FollowerTerms terms_of(const ServedApp& app, const FollowerQuestion& question, Reach reach) {
  FollowerTerms terms{app.record(), app.revision, app.is_deleted};
  terms.question = question;
  if (app.is_deleted) return terms;
  terms.takes_calls = reach == Reach::shard ? app.shards_take_calls : may_take_calls(app, reach);
  terms.claims = app.claims();
  terms.commons = app.commons();
  terms.storage = app.storage;
  terms.end = app.storage->terms_end;
  terms.elsewhere = app.elsewhere;
  for (const VersionPtr& version : {app.previous, app.candidate, app.current}) {
    if (can_be_followed(version, reach)) terms.versions.push_back(offer_of(*version));
  }
  return terms;
}

void add_figures(ServedApp& app, const Metrics::App& figures) {
  app.overloads += figures.overloads;
  app.counts.succeeded += figures.requests.succeeded;
  app.counts.failed += figures.requests.failed;
  app.counts.cancelled += figures.requests.cancelled;
  app.request_time.add(figures.request_time);
  app.starts.boot.add(figures.starts.boot);
  app.starts.ready.add(figures.starts.ready);
  app.starts.user_code.add(figures.starts.user_code);
  app.call_lengths.add(
      figures.requests.succeeded + figures.requests.failed + figures.requests.cancelled, {});
  for (const Metrics::Function& function : figures.functions) {
    app.call_lengths.add(0, function.attempt_time.sum);
    const auto sum = app.functions.find(function.name);
    if (sum == app.functions.end()) continue;
    sum->second.done += function.done;
    sum->second.failed += function.failed;
    sum->second.attempt_time.add(function.attempt_time);
  }
}

/// Gathers reports, and calls `done` with them after the last.
class Collected {
 public:
  Collected(std::size_t parts, std::function<void(Followers::Reports)> done)
      : open_{parts}, done_{std::move(done)} {}

  void add(Followers::Reports reports) {
    std::ranges::move(reports, std::back_inserter(all_));
    if (--open_ == 0) done_(std::move(all_));
  }

 private:
  std::size_t open_;
  std::function<void(Followers::Reports)> done_;
  Followers::Reports all_;
};

}  // namespace

bool followers_may_take_calls(const ServedApp& app) { return may_take_calls(app, Reach::node); }

bool Followers::uses_shards(const ServedApp& app) const {
  return !shards_.empty() && (context_.cluster == nullptr || app.call_lengths.are_short());
}

bool Followers::judge_calls(ServedApp& app) const {
  return context_.cluster != nullptr && !shards_.empty() &&
         app.call_lengths.judge(context_.options.short_call);
}

bool Followers::spreads_over_shards(const ServedAppPtr& app) {
  if (judge_calls(*app)) exchange(app, {}, [](const Reports&) {});
  return app->shards_take_calls;
}

Async<> Followers::warm_shards(const std::string& app, const ServedVersion& version) {
  const ServedAppPtr found = apps_.find(app);
  if (!found || !found->shards_take_calls) co_return;
  if (!may_span_served_shards(version.handle, context_.cluster != nullptr)) co_return;
  FollowerQuestion question;
  question.warm = offer_of(version);
  co_await ask(found, question);
}

Time Followers::oldest_call_of_shards(const ServedApp& app) {
  const auto state = followed_.find(app.slot->number);
  if (state == followed_.end()) return never;
  Time oldest = never;
  for (const MemberPtr& member : state->second->members) {
    oldest = std::min(oldest, member->oldest_call);
  }
  // The end of a visit is no news.
  if (oldest != never) exchange_after(app.slot->number, report_delay);
  return oldest;
}

void Followers::close_shards(const AppStoragePtr& storage, std::function<void()> done) {
  if (const ServedAppPtr app = apps_.find(storage->app)) {
    app->shards_take_calls = false;
    for (const FollowerLink* shard : shards_) remove(*app, *shard);
  }
  const std::shared_ptr<void> until_last = answer_with(std::move(done));
  for (FollowerLink* shard : shards_) {
    shard->exchange({.is_closed = true, .storage = storage}, [until_last](const auto&) {});
  }
}

void Followers::add(const ServedApp& app, FollowerLink& link) {
  const std::shared_ptr<Followed> state = followed(app);
  state->members.push_back(std::make_shared<Member>(Member{&link}));
  state->has_had_news = true;
}

void Followers::remove(ServedApp& app, const FollowerLink& link) {
  const auto state = followed_.find(app.slot->number);
  if (state == followed_.end()) return;
  std::vector<MemberPtr>& members = state->second->members;
  const auto place = std::ranges::find(members, &link, &Member::link);
  if (place == members.end()) return;
  const MemberPtr member = *place;
  members.erase(place);
  if (members.empty()) followed_.erase(state);
  member->link = nullptr;
  member->versions.clear();
  recount(app, *member, {});
  share_out_inherited(app);
  for (const auto& [number, done] : std::exchange(member->waiting, {})) {
    done({FollowerReport{.is_missing = true}});
  }
}

std::shared_ptr<Followers::Followed> Followers::followed(const ServedApp& app) {
  std::shared_ptr<Followed>& known = followed_[app.slot->number];
  if (!known) known = std::make_shared<Followed>();
  if (uses_shards(app) && !std::exchange(known->has_shards, true)) {
    for (FollowerLink* shard : shards_) {
      known->members.push_back(std::make_shared<Member>(Member{shard, true}));
    }
  }
  if (!app.is_deleted) return known;
  return followed_.extract(app.slot->number).mapped();
}

void Followers::exchange(const ServedAppPtr& app, const FollowerQuestion& question,
                         std::function<void(Reports)> done) {
  exchange(app, question, question.warm.has_value(), std::move(done));
}

void Followers::exchange(const ServedAppPtr& app, const FollowerQuestion& question,
                         bool only_with_shards, std::function<void(Reports)> done) {
  if (app->storage->is_closed) return done({});
  judge_calls(*app);
  if (!uses_shards(*app) && !followed_.contains(app->slot->number)) return done({});
  const std::shared_ptr<Followed> state = followed(*app);
  app->shards_take_calls = uses_shards(*app) && may_take_calls(*app, Reach::shard);
  if (compares_visitors(*app) && !app->candidate) {
    exchange_after(app->slot->number, watch_poll_time);
  }
  const std::uint64_t number = ++exchanges_;
  // Slots are lent to the nodes of a cluster, and to the shards of a server alone.
  const Reach lent_to = context_.cluster != nullptr ? Reach::node : Reach::shard;
  const auto slots = only_with_shards && lent_to == Reach::node
                         ? nullptr
                         : slots_.next_terms(*app, number, may_take_calls(*app, lent_to));
  if (slots && question.patience == Duration::max()) {
    done = confirming(app, *state, number, std::move(done));
  }
  const auto collected = std::make_shared<Collected>(state->members.size(), std::move(done));
  for (const MemberPtr& member : state->members) {
    if (only_with_shards && !member->is_shard) {
      collected->add({});
      continue;
    }
    member->waiting[number] = std::bind_front(&Collected::add, collected);
    const Reach reach = member->is_shard ? Reach::shard : Reach::node;
    FollowerTerms terms = terms_of(*app, question, reach);
    if (reach == lent_to) terms.slots = slots;
    send(app, member, number, std::move(terms));
  }
}

std::function<void(Followers::Reports)> Followers::confirming(const ServedAppPtr& app,
                                                              const Followed& state,
                                                              std::uint64_t exchange,
                                                              std::function<void(Reports)> done) {
  // A new home has no links yet.
  const auto nodes = std::ranges::count(state.members, false, &Member::is_shard);
  if (nodes < std::ssize(app->storage->others)) return done;
  return [this, app, exchange, done = std::move(done)](Reports reports) {
    Time clock{};
    for (const FollowerReport& report : reports) {
      clock = std::max(
          clock, report.is_missing ? context_.now() + limits::confirmed_time : report.slots.clock);
    }
    slots_.on_exchanged(app, exchange, clock);
    done(std::move(reports));
  };
}

void Followers::send(const ServedAppPtr& app, const MemberPtr& member, std::uint64_t exchange,
                     FollowerTerms terms) {
  for (const OfferedVersion& version : terms.versions) {
    member->versions[version.stored.number] = {app->pin_of(version.stored.number), exchange};
  }
  if (!member->is_shard) {
    terms.elsewhere.count += app->admitted->count - member->admitted.count;
    terms.elsewhere.bytes += app->admitted->bytes - member->admitted.bytes;
  }
  const auto finish = [member, exchange](FollowerReport report) {
    if (const auto waiter = member->waiting.extract(exchange)) waiter.mapped()({std::move(report)});
  };
  if (const auto end = member->link->terms_end()) {
    context_.strand.after(std::clamp(*end - uptime(), Duration{}, terms.question.patience),
                          [finish] { finish({.is_missing = true}); });
  }
  const bool has_slots = terms.slots != nullptr;
  member->link->exchange(std::move(terms),
                         [this, app, member, exchange, has_slots, finish](FollowerReport report) {
                           if (member->link == nullptr) return;
                           if (report.is_missing && member->link->terms_end() > uptime()) return;
                           if (!report.is_missing) take(*app, *member, exchange, report);
                           if (!report.is_missing && has_slots)
                             slots_.on_report(app, exchange, report.slots);
                           finish(std::move(report));
                         });
}

void Followers::recount(ServedApp& app, Member& member, const FollowerReport& report) const {
  const auto count = [&](std::uint64_t version, std::uint64_t more) {
    app.followers_requests += more;
    if (const VersionPtr found = apps_.find_version(version)) found->followers_requests += more;
  };
  for (const auto& [version, active] : member.active_requests) count(version, -active);
  member.active_requests = report.active_requests;
  for (const auto& [version, active] : member.active_requests) count(version, active);
  app.elsewhere.count += report.admitted.count - member.admitted.count;
  app.elsewhere.bytes += report.admitted.bytes - member.admitted.bytes;
  member.admitted = report.admitted;
}

void Followers::share_out_inherited(ServedApp& app) {
  if (app.inherited.empty()) return;
  if (const auto state = followed_.find(app.slot->number); state != followed_.end()) {
    const std::vector<MemberPtr>& members = state->second->members;
    // Shards may report before the other nodes have been added.
    const auto nodes = std::ranges::count(members, false, &Member::is_shard);
    if (nodes < std::ssize(app.storage->others)) return;
    if (!std::ranges::all_of(members, &Member::has_reported)) return;
    for (const MemberPtr& member : members) {
      for (const auto& [number, pin] : app.inherited) {
        if (member->active_requests.contains(number))
          member->versions.try_emplace(number, Member::Held{pin});
      }
    }
  }
  app.inherited.clear();
}

void Followers::take(ServedApp& app, Member& member, std::uint64_t exchange,
                     const FollowerReport& report) {
  recount(app, member, report);
  member.oldest_call = report.oldest_call;
  member.has_reported = true;
  share_out_inherited(app);
  std::erase_if(member.versions, [&](const auto& held) {
    return held.second.offered <= exchange && !report.active_requests.contains(held.first);
  });

  add_figures(app, report.figures);
  const bool compared = compares_visitors(app);
  for (const auto& [kind, ends] : report.ends) {
    if (app.follower) {
      app.follower->ends[kind].succeeded += ends.succeeded;
      app.follower->ends[kind].failed += ends.failed;
    } else {
      on_ends_(kind, ends);
    }
  }
  if (judge_calls(app) || compares_visitors(app) != compared) on_change(app.name());
}

Async<Followers::Reports> Followers::ask(ServedAppPtr app, FollowerQuestion question) {
  Reports reports;
  if (is_empty()) co_return reports;
  const auto begin = [&](Strand::Job done) {
    exchange(app, question, [&reports, done = std::move(done)](Reports all) {
      reports = std::move(all);
      done();
    });
  };
  co_await context_.strand.until_called(begin);
  co_return reports;
}

void Followers::gather(const FollowerQuestion& question, std::function<void(Reports)> done) {
  if (is_empty()) return done({});
  // In a later job, and so after the news of every call that has been answered.
  context_.strand.post([this, question, done = std::move(done)]() mutable {
    std::vector<ServedAppPtr> asked;
    for (const auto& [number, state] : followed_) {
      const ServedAppPtr app = state->has_had_news ? apps_.find(number) : nullptr;
      if (!app || app->follower) continue;
      if (question.list && question.list->app.value_or(app->name()) != app->name()) continue;
      asked.push_back(app);
    }
    const auto collected = std::make_shared<Collected>(asked.size() + 1, std::move(done));
    for (const ServedAppPtr& app : asked) {
      exchange(app, question, std::bind_front(&Collected::add, collected));
    }
    collected->add({});
  });
}

VersionsActivity Followers::activity_in(const Reports& reports) {
  VersionsActivity sum;
  for (const FollowerReport& report : reports) {
    for (const auto& [version, activity] : report.activity) add_activity(sum[version], activity);
  }
  return sum;
}

void Followers::check_previous(const ServedAppPtr& app, std::function<void(bool)> done) {
  auto judge = [this, app, done = std::move(done)](const Reports& reports) {
    if (!app->previous || std::ranges::any_of(reports, &FollowerReport::uses_previous)) {
      return done(false);
    }
    // Any further copy of the pin is that of a call whose body is still on its way.
    long pins = 1;
    if (const auto state = followed_.find(app->slot->number); state != followed_.end()) {
      pins += std::ranges::count_if(state->second->members, [&](const MemberPtr& member) {
        return member->versions.contains(app->previous->stored.number);
      });
    }
    done(app->is_idle(*app->previous) && app->previous.use_count() <= pins);
  };
  app->is_fed_by_shards() ? exchange(app, {}, std::move(judge)) : judge({});
}

void Followers::on_change(const std::string& app) {
  if (const ServedAppPtr found = apps_.find(app)) exchange(found, {}, [](const Reports&) {});
}

void Followers::on_news(AppNumber app) {
  const auto found = followed_.find(app);
  if (found == followed_.end()) return;
  found->second->has_had_news = true;
  if (const ServedAppPtr served = apps_.find(app); served && served->follower) {
    ++served->follower->news_of_shards;
    served->note_news();
  }
  exchange_after(app, report_delay);
}

void Followers::exchange_after(AppNumber app, Duration delay) {
  const auto found = followed_.find(app);
  if (context_.is_stopping() || found == followed_.end()) return;
  if (std::exchange(found->second->is_due, true)) return;
  context_.strand.after(delay, [this, app, state = found->second] {
    state->is_due = false;
    const ServedAppPtr served = apps_.find(app);
    if (!served || context_.is_stopping()) return;
    exchange(served, {}, served->groups == nullptr, [](const Reports&) {});
  });
}

}  // namespace sakia::impl
