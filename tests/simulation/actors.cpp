#include "tests/simulation/actors.hpp"

#include "tests/simulation/machine.hpp"

namespace sakia::impl::sim {

/// Its requests are small, so these make them take deltas and log their triggers' events.
constexpr CheckpointPolicy small_thresholds{
    .small_size = 0, .small_count = 0, .small_state = 0, .dead_ratio = 1, .least_dead = 2000};

Actors::Actors(Machine& machine, AppHandle app)
    : machine_{machine},
      world_{machine.world},
      agenda_{world_.agenda},
      app_{std::move(app)},
      engine_{app_.plan,       app_.store, agenda_.draw() | 1, Host::server, limits::active_firings,
              small_thresholds},
      dispatcher_{app_.plan, machine.self.is_worker ? world_.setting.executors : 0,
                  agenda_.draw()} {
  if (ClusterVersion* version = machine.router.cluster_version(app_.id)) version->on_start();
}

Actors::~Actors() {
  if (app_.access) app_.access->disconnect();
}

void Actors::listen() {
  if (app_.access) app_.access->connect([this](Event event) { tell_engine({std::move(event)}); });
}

std::function<void()> Actors::guard(std::function<void()> job) {
  return [this, life = weak_from_this(), job = std::move(job)] {
    if (!life.expired() && machine_.router.cluster_version(app_.id) != nullptr) job();
  };
}

void Actors::tell_engine(std::vector<Event> events) {
  machine_.mail(guard([this, events = std::move(events)]() mutable {
    engine_.advance(machine_.now());
    for (Event& event : std::exchange(events, {})) {
      if (const auto* resume = std::get_if<event::StartRequest>(&event)) {
        agenda_.check(resumed_.insert(resume->checkpoint->request).second,
                      "an engine is given a request twice");
      } else if (std::holds_alternative<event::Stored>(event)) {
        agenda_.check(std::exchange(has_commit_batch_, false),
                      "an engine hears of another's commit batch");
      }
      if (!agenda_.broken.empty()) return;
      engine_.apply(std::move(event));
    }
    flush_engine();
  }));
}

void Actors::flush_engine() {
  engine_.end_turn();
  EngineOutbox out = std::exchange(engine_.out(), {});
  for (const News& news : out.news) {
    has_commit_batch_ =
        has_commit_batch_ || std::holds_alternative<std::shared_ptr<news::CommitBatch>>(news);
  }
  for (const ReplicaCall& call : out.replica_calls) {
    if (std::holds_alternative<replica_call::WillWrite>(call)) ++agenda_.seen["announced writes"];
  }
  if (!out.orders.empty()) {
    machine_.mail(guard([this, orders = std::move(out.orders)] {
      for (const Order& order : orders) router_link_.apply(order, machine_.now());
      flush_scheduler();
    }));
  }
  if (!out.news.empty() || !out.replica_calls.empty()) {
    machine_.mail(guard([this, calls = std::move(out.replica_calls), news = std::move(out.news)] {
      for (const ReplicaCall& call : calls) app_.access->apply(call);
      machine_.router.hear(app_.id, news);
      machine_.wake();
    }));
  }
  machine_.set_alarm(engine_alarm_, engine_.next_timer(), guard([this] {
                       engine_alarm_ = never;
                       tell_engine({});
                     }));
}

void Actors::hear(ClusterVersion& version) {
  if (auto commands = version.take_commands(); !commands.empty()) {
    machine_.mail(guard([this, commands = std::move(commands)] {
      for (const RouterCommand& command : commands) router_link_.apply(command, machine_.now());
      flush_scheduler();
    }));
  }
  for (EngineQuery& query : version.take_queries()) {
    machine_.mail(guard([this, query = std::move(query)] {
      const auto& [bucket, key] = query.question;
      const ObjectPtr found = engine_.find(query.request, std::get<BucketIndex>(bucket), key);
      machine_.mail(guard([this, done = query.done, found] {
        done(found);
        machine_.wake();
      }));
    }));
  }
}

void Actors::flush_scheduler() {
  router_link_.dispatch(machine_.now(), false);
  if (auto report = router_link_.take_report(machine_.now())) {
    machine_.mail(guard([this, report = std::move(*report)] {
      machine_.router.cluster_version(app_.id)->hear(report);
      machine_.wake();
    }));
  }
  Dispatcher::Outbox out = std::exchange(dispatcher_.out, {});
  for (auto& [id, command] : out.commands) {
    machine_.mail(guard([this, id = id, command = std::move(command)] { obey(id, command); }));
  }
  if (!out.events.empty()) tell_engine(std::move(out.events));
  for (const ExecutorId id : out.spawns) {
    machine_.at(agenda_.now + 1ms, guard([this, id] {
                  executors_.emplace(id, Executor{AttemptDeadlines{*app_.plan}});
                  report(id, report::Ready{});
                }));
  }
  machine_.set_alarm(scheduler_alarm_, router_link_.next_timer(), guard([this] {
                       scheduler_alarm_ = never;
                       flush_scheduler();
                     }));
}

void Actors::watch_deadline(ExecutorId id) {
  Executor& executor = executors_.at(id);
  machine_.set_alarm(executor.alarm, executor.deadlines.next_timer(), guard([this, id] {
                       const auto found = executors_.find(id);
                       if (found == executors_.end()) return;
                       found->second.alarm = never;
                       if (!found->second.deadlines.expire(machine_.now()))
                         return watch_deadline(id);
                       obey(id, command::Stop{});
                     }));
}

void Actors::report(ExecutorId id, Report report) {
  executors_.at(id).deadlines.apply(report, machine_.now());
  watch_deadline(id);
  machine_.mail(guard([this, id, report = std::move(report)] {
    dispatcher_.apply(id, report, machine_.now());
    flush_scheduler();
  }));
}

void Actors::obey(ExecutorId id, Command command) {
  const auto found = executors_.find(id);
  if (found == executors_.end()) return;
  Executor& executor = found->second;
  if (auto* assign = std::get_if<command::Assign>(&command)) {
    executor.work.assign(assign->assignments.begin(), assign->assignments.end());
    executor.deadlines.assign(assign->assignments, machine_.now());
    watch_deadline(id);
    return begin(id);
  }
  if (const auto* preempt = std::get_if<command::Preempt>(&command)) {
    executor.preempted = preempt->ticket;
    return;
  }
  recall(id);
  if (const auto* cancel = std::get_if<command::Cancel>(&command)) {
    executor.preempted = cancel->ticket;
    executor.deadlines.cancel(cancel->ticket, machine_.now());
    watch_deadline(id);
  } else if (std::holds_alternative<command::Stop>(command)) {
    agenda_.check(!executor.asks_owner, "a cancelled remote task's look-up is never answered");
    report(id, report::Stopping{});
    die(id);
  }
}

void Actors::recall(ExecutorId id) {
  std::deque<Assignment>& work = executors_.at(id).work;
  if (work.size() <= 1) return;
  report(id, report::Recalled{work.size() - 1});
  work.resize(1);
}

void Actors::die(ExecutorId id) {
  recall(id);
  const ExecutorExit exit = executors_.extract(id).mapped().deadlines.exit_reason("it crashed");
  machine_.mail(guard([this, id, exit] {
    dispatcher_.on_exit(id, exit, machine_.now());
    flush_scheduler();
  }));
}

void Actors::begin(ExecutorId id) {
  Executor& executor = executors_.at(id);
  const Invocation& invocation = *executor.work.front().invocation;
  const std::string& name = app_.plan->functions[invocation.function].spec.name;
  if (name == "charge") executor.charge = world_.shop.charge(invocation, machine_.has_frozen);
  const bool is_slow = world_.setting.is_rough && agenda_.one_in(name == "charge" ? 5 : 50);
  const Duration time = agenda_.up_to(is_slow ? 6s : world_.setting.function_time);
  const auto then_finish = [this, id, time](const ObjectPtr& table, const std::string& error) {
    machine_.at(agenda_.now + time, guard([this, id, table, error] {
                  if (!executors_.contains(id)) return;
                  error.empty() ? finish(id, table) : end(id, report::Failed{error});
                }));
  };
  if (name != "work") return then_finish(nullptr, {});
  executor.asks_owner = invocation.request->remote_task != 0;
  machine_.router.cluster_version(app_.id)->look_up(
      invocation.key(), {world_.shop.bucket("tables"), "table"},
      [this, life = weak_from_this(), id, then_finish](const ObjectPtr& table,
                                                       const std::string& error) {
        if (life.expired() || !executors_.contains(id)) return;
        executors_.at(id).asks_owner = false;
        then_finish(table, error);
      });
  machine_.wake();
}

void Actors::finish(ExecutorId id, const ObjectPtr& table) {
  if (world_.setting.is_rough && agenda_.one_in(40)) {
    return agenda_.one_in(2) ? die(id) : end(id, report::Failed{"it threw"});
  }
  Executor& executor = executors_.at(id);
  Assignment& assignment = executor.work.front();
  const Invocation& done = *assignment.invocation;
  machine_.router.cluster_version(app_.id)->report(
      {{.request = done.request->id, .task_id = RemoteTaskId{done.request->remote_task}}});
  if (app_.access) {
    return end(id, report::Returned{world_.bank.run(*app_.plan, assignment, *app_.store), 1ms});
  }
  Commit commit = world_.shop.run(done, *app_.store, table);
  if (world_.shop.name_of(done) != "work" || done.hop_budget == 0 ||
      executor.preempted == assignment.ticket) {
    return end(id, report::Returned{std::move(commit), 1ms});
  }
  assignment.invocation = std::make_shared<const Invocation>(
      Invocation{done.request,
                 done.serial,
                 done.hop + 1,
                 world_.shop.function("sign"),
                 done.hop_budget,
                 {std::get<Commit::Send>(commit.calls.front()).object}});
  report(id, report::Continued{assignment.invocation, 1});
  begin(id);
}

void Actors::end(ExecutorId id, Report last) {
  Executor& executor = executors_.at(id);
  executor.charge.reset();
  executor.work.pop_front();
  report(id, std::move(last));
  if (!executor.work.empty()) begin(id);
}

}  // namespace sakia::impl::sim
