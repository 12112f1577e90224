#include "actors/remote/remote_task_runner.hpp"

namespace sakia::impl {
namespace {

using Why = message::Declined::Why;

/// A guest that has no executor after so long goes back to its home.
constexpr Duration guest_patience = std::chrono::milliseconds{50};
/// For a look-up of an attempt that has lost, which would otherwise wait until it is killed.
constexpr const char* stopped_text = "the invocation no longer matters";

std::vector<message::Call> to_calls(Commit commit) {
  std::vector<message::Call> calls;
  calls.reserve(commit.calls.size());
  for (auto& call : commit.calls) {
    if (auto* sent = std::get_if<Commit::Send>(&call)) {
      calls.push_back({sent->bucket, std::move(sent->object), sent->persist, sent->delay});
    } else if (auto* reply = std::get_if<Commit::Reply>(&call)) {
      calls.push_back({.object = std::move(reply->object)});
    } else {
      auto& expect = std::get<Commit::Expect>(call);
      calls.push_back({.bucket = expect.bucket, .expectation = std::move(expect.expectation)});
    }
  }
  return calls;
}

/// 0 for an event of this node's ledger.
Errand errand_of(const Event& event) {
  if (const auto* e = std::get_if<event::Committed>(&event)) return Errand{e->key.guest};
  if (const auto* e = std::get_if<event::Continued>(&event)) return Errand{e->to->request->guest};
  if (const auto* e = std::get_if<event::Started>(&event)) return Errand{e->key.guest};
  if (const auto* e = std::get_if<event::GaveUp>(&event)) return Errand{e->invocation->key().guest};
  return {};
}

}  // namespace

Guests::~Guests() {
  for (const auto& [errand, guest] : guests_) {
    outpost_.send(guest.home, message::Declined{errand, Why::has_stopped});
  }
}

Guests::Guest* Guests::find(Errand errand) {
  const auto found = guests_.find(errand);
  return found == guests_.end() ? nullptr : &found->second;
}

std::size_t Guests::count_of(NodeId home) const {
  const auto found = counts_.find(home);
  return found == counts_.end() ? 0 : found->second;
}

void Guests::on(NodeId from, message::Run& run) {
  const Errand errand = run.errand;
  run.request.guest = static_cast<std::uint64_t>(errand);
  Invocation& invocation = run.invocation;
  invocation.request = std::make_shared<const RequestInfo>(std::move(run.request));
  Guest& guest = guests_[errand] = {from, invocation.key()};
  ++counts_[from];
  if (Catalog::is_local(invocation.inputs)) return start(errand, std::move(invocation));
  guest.is_fetching = true;
  ++fetching_;
  std::vector<ObjectPtr> inputs = std::exchange(invocation.inputs, {});
  fetch(errand, std::move(inputs),
        [this, errand, &guest, invocation](std::vector<ObjectPtr> local) mutable {
          guest.is_fetching = false;
          --fetching_;
          invocation.inputs = std::move(local);
          start(errand, std::move(invocation));
        });
}

void Guests::start(Errand errand, Invocation invocation) {
  const Time now = outpost_.post.now();
  dispatcher_.apply(order::Run{std::make_shared<const Invocation>(std::move(invocation))}, now);
  patience_.emplace_back(now + guest_patience, errand);
  outpost_.needs_dispatch = true;
}

void Guests::fetch(Errand errand, std::vector<ObjectPtr> objects,
                   std::function<void(std::vector<ObjectPtr>)> then) {
  outpost_.catalog.fetch(std::move(objects), [this, life = std::weak_ptr{life_}, errand,
                                              then = std::move(then)](Catalog::Fetched fetched) {
    const Guest* guest = life.expired() ? nullptr : find(errand);
    if (guest == nullptr) return;
    auto* local = std::get_if<0>(&fetched);
    if (local == nullptr) {
      const auto& failure = std::get<FetchFailure>(fetched);
      return decline({errand, Why::cannot_fetch, failure.is_store_full ? failure.text : ""});
    }
    outpost_.catalog.keep_copies(*local, guest->home);
    then(std::move(*local));
  });
}

void Guests::on(NodeId /*from*/, const message::Rerun& rerun) {
  const Guest* guest = find(rerun.errand);
  if (guest == nullptr) return;
  dispatcher_.apply(order::Rerun{guest->key}, outpost_.post.now());
  outpost_.needs_dispatch = true;
}

void Guests::on(NodeId from, const message::Stop& stop) {
  if (find(stop.errand) != nullptr) erase(stop.errand);
  outpost_.addressees.push_back(from);
}

void Guests::on_down(NodeId peer) {
  for (auto next = guests_.begin(); next != guests_.end();) {
    const auto& [errand, guest] = *next++;
    if (guest.home == peer) erase(errand);
  }
}

void Guests::look_up(Errand errand, message::Question question, LookUpHandler done) {
  Guest* guest = find(errand);
  if (guest == nullptr) return done(nullptr, stopped_text);
  const Errand number{outpost_.post.draw()};
  guest->questions[number] = std::move(done);
  outpost_.send(guest->home, message::Ask{errand, number, std::move(question)});
}

void Guests::on(NodeId /*from*/, message::Found& found) {
  Guest* guest = find(found.errand);
  if (guest == nullptr) return;
  const auto answer = [guest, number = found.question](std::vector<ObjectPtr> local) {
    guest->questions.extract(number).mapped()(std::move(local.front()), {});
  };
  if (!found.object || Catalog::is_local({&found.object, 1})) return answer({found.object});
  fetch(found.errand, {found.object}, answer);
}

void Guests::tell_home(const Guest& guest, const Message& message) {
  outpost_.catalog.keep(outpost_.send(guest.home, message), guest.home);
}

void Guests::commit(Errand errand, Commit done) {
  std::optional<Dealings> dealings;
  if (done.dealings) dealings = std::move(*done.dealings);
  tell_home(*find(errand),
            message::Committed{errand, to_calls(std::move(done)), std::move(dealings)});
  erase(errand);
}

bool Guests::take(Event& event) {
  const Errand errand = errand_of(event);
  if (errand == Errand{}) return false;
  const Guest* guest = find(errand);
  if (guest == nullptr) return true;
  if (auto* committed = std::get_if<event::Committed>(&event)) {
    if (!outpost_.must_overflow(committed->commit)) {
      commit(errand, std::move(committed->commit));
      return true;
    }
    outpost_.overflow(std::move(committed->commit),
                      [this, life = std::weak_ptr{life_}, errand](Commit moved) {
                        if (!life.expired() && find(errand) != nullptr) {
                          commit(errand, std::move(moved));
                        }
                      });
  } else if (auto* gave_up = std::get_if<event::GaveUp>(&event)) {
    tell_home(*guest, message::GaveUp{errand, std::move(gave_up->error)});
    erase(errand);
  } else if (const auto* hopped = std::get_if<event::Continued>(&event)) {
    const Invocation& to = *hopped->to;
    tell_home(*guest, message::Continued{errand, to.function, hopped->hops, to.inputs.front()});
  } else {
    tell_home(*guest, message::Started{errand});
  }
  return true;
}

Time Guests::decline_waiting(Time now) {
  for (; !patience_.empty(); patience_.pop_front()) {
    const auto [until, errand] = patience_.front();
    const Guest* guest = find(errand);
    if (guest == nullptr) continue;
    if (until > now) return until;
    if (dispatcher_.take_back(guest->key)) {
      decline({errand, dispatcher_.is_failing() ? Why::cannot_run : Why::is_busy});
    }
  }
  return never;
}

void Guests::decline(const message::Declined& declined) {
  outpost_.send(find(declined.errand)->home, declined);
  erase(declined.errand);
}

void Guests::erase(Errand errand) {
  const Guest guest = std::move(guests_.extract(errand).mapped());
  if (guest.is_fetching) --fetching_;
  if (--counts_[guest.home] == 0) counts_.erase(guest.home);
  dispatcher_.apply(order::Cancel{guest.key.request, {}, guest.key.guest}, outpost_.post.now());
  outpost_.needs_dispatch = true;
  for (const auto& [number, done] : guest.questions) done(nullptr, stopped_text);
}

}  // namespace sakia::impl
