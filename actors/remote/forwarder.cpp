#include "actors/remote/forwarder.hpp"

#include "core/text.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// An invocation goes to its inputs at once, if that saves moving so many bytes.
constexpr std::uint64_t worth_following = limits::mib;
/// How soon what has found no worker is tried again, unless news comes first.
constexpr Duration placing_pause = std::chrono::milliseconds{10};
/// After so long, an invocation also goes to a worker that other apps keep busy. Otherwise one wide
/// app would confine all others to their own nodes.
constexpr Duration crowding_patience = std::chrono::seconds{1};
/// How long a worker that could not fetch something gets no work.
constexpr Duration shunning_time = std::chrono::seconds{1};
/// An invocation fails once its objects have not fitted in a worker's store so many times.
constexpr std::uint32_t most_misfits = 5;

constexpr const char* cut_off_text =
    "it was cut off on another node, and its route is not idempotent";

/// Throws `Error` if this node has too many objects.
Commit to_commit(std::vector<message::Call> calls, AppStore& store) {
  Commit commit;
  commit.calls.reserve(calls.size());
  for (message::Call& call : calls) {
    if (call.expectation) {
      commit.calls.emplace_back(Commit::Expect{*call.bucket, std::move(call.expectation)});
      continue;
    }
    auto object = store.make_object(call.object->ref(), call.object->payload());
    call.object.reset();
    if (call.bucket) {
      commit.calls.emplace_back(
          Commit::Send{*call.bucket, std::move(object), call.persist, call.delay});
    } else {
      commit.calls.emplace_back(Commit::Reply{std::move(object)});
    }
  }
  return commit;
}

}  // namespace

Forwarder::~Forwarder() {
  for (const auto& [key, away] : away_) {
    if (!away.worker) continue;
    context_.send(*away.worker, message::Stop{away.task_id});
    context_.load_table.count(*away.worker, -1);
  }
}

void Forwarder::apply(Referral referral) {
  now_ = outbox_.now();
  std::visit([this](auto& which) { on(which); }, referral);
}

void Forwarder::give_up(const InvocationPtr& invocation, const std::string& cause) {
  const std::string& name = context_.app.plan->functions[invocation->function].spec.name;
  tell_engine(event::GaveUp{invocation, "function " + quote(name) + " failed: " + cause});
}

void Forwarder::on(Event& event) {
  auto* committed = &std::get<event::Committed>(event);
  const InvocationKey key = committed->key;
  pulled_.erase(key);
  if (!context_.must_overflow(committed->commit)) return tell_engine(std::move(event));
  // It is entered so that a cancellation finds it.
  const Away& away = enter(std::make_shared<const Invocation>(
      Invocation{std::make_shared<RequestInfo>(RequestInfo{key.request}), key.serial, 0,
                 committed->function}));
  context_.overflow(std::move(committed->commit),
                    [this, life = std::weak_ptr{life_}, task_id = away.task_id](Commit commit) {
                      Away* waiting = life.expired() ? nullptr : find(task_id);
                      if (waiting == nullptr) return;
                      const InvocationPtr done = leave(*waiting);
                      tell_engine(event::Committed{done->key(), done->function, std::move(commit)});
                    });
}

void Forwarder::on(order::Run& run) {
  if (is_local(run.invocation->inputs)) return run_here(std::move(run));
  if (run.not_before > now_) return pull_and_run(std::move(run.invocation), {}, run.not_before);
  needy_.push_back(enter(std::move(run.invocation)).task_id);
}

void Forwarder::on(const order::Rerun& rerun) {
  const auto found = away_.find(rerun.key);
  if (found == away_.end()) return;
  const Away& away = found->second;
  if (away.worker) context_.send(*away.worker, message::Rerun{away.task_id});
}

void Forwarder::on(const order::MayStart& permit) {
  const auto found = away_.find(permit.key);
  if (found == away_.end()) return;
  Away& away = found->second;
  // A permit that was on its way as the invocation moved is not for this worker.
  if (std::exchange(away.wants_start, false))
    context_.send(*away.worker, message::MayStart{away.task_id});
}

void Forwarder::on(to_router::Dequeued& dequeued) {
  ObjectDirectory::BytesByNode bytes;
  const auto worker = pick(*dequeued.invocation, dequeued.queued_at, bytes);
  // Among many workers, a second look sees others than the first.
  if (!worker && !outbox_.is_up(dequeued_for_)) return run_here({std::move(dequeued.invocation)});
  forward(std::move(dequeued.invocation), worker.value_or(dequeued_for_));
}

void Forwarder::on(const to_router::Released& released) {
  pulled_.erase(released.key);
  misfits_.erase(released.key);
  const auto found = away_.find(released.key);
  if (found == away_.end()) return;
  Away& away = found->second;
  if (away.worker) context_.send(*away.worker, message::Stop{away.task_id});
  leave(away);
}

void Forwarder::on(const event::InspectRequest& inspect) {
  using State = RequestActivity::Invocation::State;
  auto& listed = inspect.answer->invocations;
  for (auto next = away_.lower_bound({inspect.request});
       next != away_.end() && next->first.request == inspect.request &&
       listed.size() < RequestActivity::most_listed;
       ++next) {
    const Away& away = next->second;
    const std::string& name = context_.app.plan->functions[away.invocation->function].spec.name;
    listed.push_back({name, away.invocation->serial});
    if (away.worker) listed.back() = {name, away.invocation->serial, State::running, 1, away.since};
  }
}

void Forwarder::on(const event::InspectApp& inspect) {
  for (const auto& [key, away] : away_) {
    if (!away.worker) ++inspect.answer->functions[away.invocation->function].queued;
  }
}

Forwarder::Away& Forwarder::enter(InvocationPtr invocation) {
  const RemoteTaskId task_id{outbox_.draw()};
  const InvocationKey key = invocation->key();
  const auto place = away_.emplace(key, Away{std::move(invocation), task_id, now_}).first;
  task_ids_.emplace(task_id, place);
  return place->second;
}

Forwarder::Away* Forwarder::find(RemoteTaskId task_id) {
  const auto found = task_ids_.find(task_id);
  return found == task_ids_.end() ? nullptr : &found->second->second;
}

Forwarder::Away* Forwarder::find(NodeId from, RemoteTaskId task_id) {
  now_ = outbox_.now();
  Away* away = find(task_id);
  return away != nullptr && away->worker == from ? away : nullptr;
}

InvocationPtr Forwarder::leave(Away& away) {
  if (away.worker) {
    context_.load_table.count(*away.worker, -1);
    --forwarded_;
  }
  context_.needs_placing = true;
  InvocationPtr invocation = std::move(away.invocation);
  away_.erase(task_ids_.extract(away.task_id).mapped());
  return invocation;
}

void Forwarder::forward(InvocationPtr invocation, NodeId worker) {
  pulled_.erase(invocation->key());
  Away& away = enter(std::move(invocation));
  away.worker = worker;
  ++forwarded_;
  ++outbox_.counts.forwarded_invocations;
  context_.load_table.count(worker, 1);
  message::Run run{away.task_id, *away.invocation->request, *away.invocation};
  // A bucket actor reads bytes, so they must all come with commits, which can wait for them.
  if (context_.has_bucket_actors || scheduler_.status().forbids_hops) run.invocation.hop_budget = 0;
  context_.object_directory.note_kept(context_.send(worker, std::move(run)), worker);
}

void Forwarder::pull(InvocationPtr invocation, std::vector<ObjectPtr> objects,
                     std::function<void(InvocationPtr, std::vector<ObjectPtr>)> then) {
  const auto done = [this, life = std::weak_ptr{life_},
                     task_id = enter(std::move(invocation)).task_id,
                     then = std::move(then)](ObjectDirectory::Fetched fetched) {
    Away* away = life.expired() ? nullptr : find(task_id);
    if (away == nullptr) return;
    now_ = outbox_.now();
    InvocationPtr waiting = leave(*away);
    const auto* failure = std::get_if<FetchFailure>(&fetched);
    if (failure == nullptr) return then(std::move(waiting), std::get<0>(std::move(fetched)));
    pulled_.erase(waiting->key());
    if (!failure->is_store_full) return context_.lose(*failure, {waiting->request->id});
    give_up(waiting, failure->text);
  };
  context_.object_directory.fetch(std::move(objects), done);
}

void Forwarder::pull_and_run(InvocationPtr invocation, std::vector<ObjectPtr> more,
                             Time not_before) {
  pulled_.insert(invocation->key());
  more.insert(more.begin(), invocation->inputs.begin(), invocation->inputs.end());
  pull(std::move(invocation), std::move(more),
       [this, not_before](const InvocationPtr& remote, std::vector<ObjectPtr> objects) {
         Invocation local = *remote;
         objects.resize(local.inputs.size());
         local.inputs = std::move(objects);
         run_here({std::make_shared<const Invocation>(std::move(local)), not_before});
       });
}

std::optional<WorkerLoadTable::Choice> Forwarder::find_worker(Time waiting_since) {
  WorkerLoadTable& load_table = context_.load_table;
  if (auto choice = load_table.roomiest(now_); choice && choice->free_slots > 0) return choice;
  const bool runs_here = outbox_.options.executors > 0 && !scheduler_.status().is_failing;
  if (now_ - waiting_since < (runs_here ? crowding_patience : placing_pause)) return std::nullopt;
  if (const auto crowded = load_table.least_crowded(now_); crowded || runs_here) return crowded;
  // Workers that are busy with their own requests might never have free slots.
  const auto unused = load_table.pick_unused(now_);
  return unused ? std::optional{WorkerLoadTable::Choice{*unused, 0}} : std::nullopt;
}

std::optional<NodeId> Forwarder::pick(const Invocation& invocation, Time waiting_since,
                                      ObjectDirectory::BytesByNode& bytes) {
  const FunctionPlan& function = context_.app.plan->functions[invocation.function];
  if (scheduler_.policy().keeps(function, invocation, scheduler_.status().is_failing))
    return std::nullopt;
  const auto choice = find_worker(waiting_since);
  if (!choice) return std::nullopt;
  if (choice->free_slots == 0) return choice->worker;
  bytes = context_.object_directory.whereabouts(invocation.inputs);
  return context_.load_table.nearest(bytes, now_).value_or(choice->worker);
}

bool Forwarder::place_needy(Away& away, bool is_due) {
  ObjectDirectory::BytesByNode bytes;
  const auto worker = pick(*away.invocation, away.since, bytes);
  if (is_due) pressed_until_ = now_ + placing_pause;
  const std::size_t executors = context_.executors();
  const std::size_t fetching = pulled_.size();
  const bool is_free = outbox_.takes_work && std::max(scheduler_.load(), fetching) < executors;
  const std::uint64_t here = bytes[outbox_.options.cluster.self];
  if (worker && ((is_due && !is_free) || bytes[*worker] >= here + worth_following)) {
    forward(leave(away), *worker);
    return true;
  }
  // While all are busy, it takes its turn with those whose inputs are here.
  if (!is_free && !(is_due && fetching < executors)) return false;
  pull_and_run(leave(away), {}, {});
  return true;
}

Time Forwarder::place(Time now) {
  now_ = now;
  unplaced_ = 0;
  if (scheduler_.status().is_paused) return never;
  const Duration patience = scheduler_.policy().forward_after;
  Time next = never;
  for (; !needy_.empty(); needy_.pop_front()) {
    Away* away = find(needy_.front());
    if (away == nullptr) continue;
    const Time due = later(away->since, patience);
    if (place_needy(*away, due <= now)) continue;
    next = due;
    if (due <= now) unplaced_ = needy_.size();
    break;
  }
  place_overdue();
  return unplaced_ > 0 ? now + placing_pause : next;
}

void Forwarder::place_overdue() {
  const SchedulerStatus& status = scheduler_.status();
  if (!status.overdue_since) return;
  pressed_until_ = now_ + placing_pause;
  if (!scheduler_.has_seen(last_dequeue_)) return;
  if (const auto choice = find_worker(*status.overdue_since)) {
    const auto count = static_cast<std::size_t>(std::max<std::int64_t>(choice->free_slots, 1));
    dequeued_for_ = choice->worker;
    last_dequeue_ = scheduler_.send(to_scheduler::DequeueOverdue{count});
  } else {
    unplaced_ += status.queued;
  }
}

void Forwarder::on(NodeId from, const message::WantsStart& wants) {
  Away* away = find(from, wants.task_id);
  if (away == nullptr) return;
  away->wants_start = true;
  // Like a retry it goes first, since it takes up a worker's slot meanwhile.
  tell_engine(event::WantsStart{away->invocation->key(), away->invocation->function, true});
}

void Forwarder::on(NodeId from, const message::Started& started) {
  const Away* away = find(from, started.task_id);
  if (away == nullptr) return;
  tell_engine(event::Started{away->invocation->key(), away->invocation->function});
}

void Forwarder::on(NodeId from, message::Continued& continued) {
  Away* away = find(from, continued.task_id);
  if (away == nullptr) return;
  const InvocationPtr last = away->invocation;
  away->invocation = std::make_shared<const Invocation>(Invocation{last->request,
                                                                   last->serial,
                                                                   last->hop + continued.hops,
                                                                   continued.function,
                                                                   last->hop_budget,
                                                                   {std::move(continued.input)}});
  tell_engine(event::Continued{last->function, away->invocation, continued.hops});
}

void Forwarder::on(NodeId from, message::Committed& committed) {
  Away* away = find(from, committed.task_id);
  if (away == nullptr) return;
  context_.load_table.judge(from, WorkerLoadTable::Outcome::success);
  misfits_.erase(away->invocation->key());
  const auto read_write_set =
      committed.read_write_set
          ? std::make_shared<ReadWriteSet>(std::move(*committed.read_write_set))
          : nullptr;
  const auto commit = [this, read_write_set, children = std::move(committed.children)](
                          const InvocationPtr& done, std::vector<message::Call> calls) {
    try {
      Commit made = to_commit(std::move(calls), *context_.app.store);
      made.read_write_set = read_write_set;
      made.children = children;
      tell_engine(event::Committed{done->key(), done->function, std::move(made)});
    } catch (const Error& error) {
      give_up(done, error.what());
    }
  };
  if (!context_.has_bucket_actors) return commit(leave(*away), std::move(committed.calls));

  std::vector<ObjectPtr> objects;
  for (const message::Call& call : committed.calls) {
    if (call.object) objects.push_back(call.object);
  }
  pull(leave(*away), std::move(objects),
       [commit, calls = std::move(committed.calls)](const InvocationPtr& done,
                                                    std::vector<ObjectPtr> local) mutable {
         auto next = local.begin();
         for (message::Call& call : calls) {
           if (call.object) call.object = std::move(*next++);
         }
         commit(done, std::move(calls));
       });
}

void Forwarder::on(NodeId from, message::GaveUp& gave_up) {
  Away* away = find(from, gave_up.task_id);
  if (away == nullptr) return;
  misfits_.erase(away->invocation->key());
  context_.load_table.judge(from, WorkerLoadTable::Outcome::failure);
  tell_engine(event::GaveUp{leave(*away), std::move(gave_up.error)});
}

Time Forwarder::cut_off(const Invocation& invocation) {
  const FunctionSpec& spec = context_.app.plan->functions[invocation.function].spec;
  if (spec.rate) tell_engine(event::PermitLost{invocation.key()});
  return spec.side_effects || spec.is_serial ? now_ + limits::time_to_stop : Time{};
}

void Forwarder::on(NodeId from, const message::Declined& declined) {
  using Why = message::Declined::Why;
  Away* away = find(from, declined.task_id);
  if (away == nullptr) return;
  std::vector<ObjectPtr> looked_up = std::move(away->looked_up);
  order::Run run{leave(*away)};
  if (declined.attempts > 0 || declined.is_suspect) {
    Invocation tried = *run.invocation;
    tried.attempts = declined.attempts;
    tried.is_suspect = declined.is_suspect;
    run.invocation = std::make_shared<const Invocation>(std::move(tried));
  }
  if (declined.why != Why::cannot_fetch) context_.load_table.hear(from, 0);
  if (declined.why == Why::cannot_run)
    context_.load_table.judge(from, WorkerLoadTable::Outcome::breakdown);
  if (declined.why == Why::has_stopped ||
      (declined.why == Why::cannot_fetch && !looked_up.empty())) {
    if (run.invocation->repeats() == Repeats::not_at_all)
      return give_up(run.invocation, cut_off_text);
    run.not_before = cut_off(*run.invocation);
  }
  if (declined.why != Why::cannot_fetch) return on(run);
  context_.load_table.shun(from, now_ + shunning_time);
  const Invocation& invocation = *run.invocation;
  if (!declined.store_is_full.empty() && outbox_.options.executors == 0 &&
      ++misfits_[invocation.key()] >= most_misfits) {
    misfits_.erase(invocation.key());
    return give_up(run.invocation, declined.store_is_full);
  }
  // That tells whether they are lost, and if not, makes this node their source.
  pull_and_run(std::move(run.invocation), std::move(looked_up), run.not_before);
}

void Forwarder::on(NodeId from, const message::Ask& ask) {
  const Away* asker = find(from, ask.task_id);
  if (asker == nullptr) return;  // It will hear a `Stop`.
  const auto answer = [this, life = std::weak_ptr{life_}, from, task_id = ask.task_id,
                       number = ask.number](const ObjectPtr& found) {
    Away* away = life.expired() ? nullptr : find(from, task_id);
    if (away == nullptr) return;
    const auto offered = context_.send(from, message::Found{task_id, number, found});
    if (offered.empty()) return;
    context_.object_directory.note_kept(offered, from);
    if (away->looked_up.empty() || away->looked_up.back() != found)
      away->looked_up.push_back(found);
  };
  context_.queries.push_back({asker->invocation->request->id, ask.question, answer});
}

void Forwarder::on_down(NodeId peer) {
  now_ = outbox_.now();
  std::vector<InvocationPtr> lost;
  for (auto next = away_.begin(); next != away_.end();) {
    Away& away = (next++)->second;
    if (away.worker == peer) lost.push_back(leave(away));
  }
  for (const InvocationPtr& invocation : lost) {
    order::Run run{invocation, cut_off(*invocation)};
    invocation->repeats() == Repeats::not_at_all ? give_up(invocation, cut_off_text) : on(run);
  }
}

void Forwarder::look_up(RequestId request, const message::Question& question, LookUpHandler done) {
  const std::weak_ptr life{life_};
  const auto on_fetched = [this, life, request, done](ObjectDirectory::Fetched fetched) {
    const auto* failure = std::get_if<FetchFailure>(&fetched);
    if (failure == nullptr) return done(std::get<0>(fetched).front(), {});
    if (failure->is_store_full) return done(nullptr, failure->text);
    if (!life.expired()) context_.lose(*failure, {request});
  };
  const auto on_found = [this, life, on_fetched, done = std::move(done)](ObjectPtr found) {
    if (!found || is_local({&found, 1})) return done(std::move(found), {});
    if (!life.expired()) context_.object_directory.fetch({std::move(found)}, on_fetched);
  };
  context_.queries.push_back({request, question, on_found});
}

}  // namespace sakia::impl
