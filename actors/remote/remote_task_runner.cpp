#include "actors/remote/remote_task_runner.hpp"

namespace sakia::impl {
namespace {

using Why = message::Declined::Why;

/// A remote task that has no executor after so long goes back to its owner shard.
constexpr Duration remote_task_patience = std::chrono::milliseconds{50};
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

}  // namespace

RemoteTaskRunner::~RemoteTaskRunner() {
  for (const auto& [task_id, task] : tasks_) {
    context_.send(task.owner, message::Declined{task_id, Why::has_stopped});
  }
}

RemoteTaskRunner::RemoteTask* RemoteTaskRunner::find(RemoteTaskId task_id) {
  const auto found = tasks_.find(task_id);
  return found == tasks_.end() ? nullptr : &found->second;
}

std::size_t RemoteTaskRunner::count_of(NodeId owner) const {
  const auto found = counts_.find(owner);
  return found == counts_.end() ? 0 : found->second;
}

void RemoteTaskRunner::on(NodeId from, message::Run& run) {
  const RemoteTaskId task_id = run.task_id;
  run.request.remote_task = static_cast<std::uint64_t>(task_id);
  Invocation& invocation = run.invocation;
  invocation.request = std::make_shared<const RequestInfo>(std::move(run.request));
  RemoteTask& task = tasks_[task_id] = {from, invocation.key()};
  ++counts_[from];
  if (is_local(invocation.inputs)) return start(task_id, std::move(invocation));
  task.is_fetching = true;
  ++fetching_;
  std::vector<ObjectPtr> inputs = std::exchange(invocation.inputs, {});
  fetch(task_id, std::move(inputs),
        [this, task_id, &task, invocation](std::vector<ObjectPtr> local) mutable {
          task.is_fetching = false;
          --fetching_;
          invocation.inputs = std::move(local);
          start(task_id, std::move(invocation));
        });
}

void RemoteTaskRunner::start(RemoteTaskId task_id, Invocation invocation) {
  find(task_id)->is_scheduled = true;
  context_.scheduler.send(
      Order{order::Run{std::make_shared<const Invocation>(std::move(invocation))}});
  patience_.emplace_back(context_.outbox.now() + remote_task_patience, task_id);
  context_.needs_placing = true;
}

void RemoteTaskRunner::fetch(RemoteTaskId task_id, std::vector<ObjectPtr> objects,
                             std::function<void(std::vector<ObjectPtr>)> then) {
  context_.object_directory.fetch(
      std::move(objects), [this, life = std::weak_ptr{life_}, task_id,
                           then = std::move(then)](ObjectDirectory::Fetched fetched) {
        const RemoteTask* task = life.expired() ? nullptr : find(task_id);
        if (task == nullptr) return;
        auto* local = std::get_if<0>(&fetched);
        if (local == nullptr) {
          const auto& failure = std::get<FetchFailure>(fetched);
          return decline({task_id, Why::cannot_fetch, failure.is_store_full ? failure.text : ""});
        }
        context_.object_directory.keep_copies(*local, task->owner);
        then(std::move(*local));
      });
}

void RemoteTaskRunner::on(NodeId /*from*/, const message::Rerun& rerun) {
  const RemoteTask* task = find(rerun.task_id);
  if (task == nullptr) return;
  context_.scheduler.send(Order{order::Rerun{task->key}});
}

void RemoteTaskRunner::on(NodeId /*from*/, const message::MayStart& permit) {
  const RemoteTask* task = find(permit.task_id);
  if (task == nullptr) return;
  context_.scheduler.send(Order{order::MayStart{task->key}});
  // It holds its function's one permit, so it must not wait here for long.
  patience_.emplace_back(context_.outbox.now() + remote_task_patience, permit.task_id);
  context_.needs_placing = true;
}

void RemoteTaskRunner::on(NodeId from, const message::Stop& stop) {
  if (find(stop.task_id) != nullptr) erase(stop.task_id);
  context_.addressees.push_back(from);
}

void RemoteTaskRunner::on_down(NodeId peer) {
  for (auto next = tasks_.begin(); next != tasks_.end();) {
    const auto& [task_id, task] = *next++;
    if (task.owner == peer) erase(task_id);
  }
}

void RemoteTaskRunner::look_up(RemoteTaskId task_id, message::Question question,
                               LookUpHandler done) {
  RemoteTask* task = find(task_id);
  if (task == nullptr) return done(nullptr, stopped_text);
  const RemoteTaskId number{context_.outbox.draw()};
  task->questions[number] = std::move(done);
  context_.send(task->owner, message::Ask{task_id, number, std::move(question)});
}

void RemoteTaskRunner::on(NodeId /*from*/, message::Found& found) {
  RemoteTask* task = find(found.task_id);
  if (task == nullptr) return;
  const auto answer = [task, number = found.question](std::vector<ObjectPtr> local) {
    task->questions.extract(number).mapped()(std::move(local.front()), {});
  };
  if (!found.object || is_local({&found.object, 1})) return answer({found.object});
  fetch(found.task_id, {found.object}, answer);
}

void RemoteTaskRunner::tell_owner(const RemoteTask& task, Message message) {
  context_.object_directory.keep(context_.send(task.owner, std::move(message)), task.owner);
}

void RemoteTaskRunner::commit(RemoteTaskId task_id, Commit done) {
  std::optional<ReadWriteSet> read_write_set;
  if (done.read_write_set) read_write_set = std::move(*done.read_write_set);
  std::vector<ChildCall> children = std::move(done.children);
  tell_owner(*find(task_id), message::Committed{task_id, to_calls(std::move(done)),
                                                std::move(read_write_set), std::move(children)});
  erase(task_id);
}

void RemoteTaskRunner::on(Event& event) {
  const RemoteTaskId task_id{invocation_of(event).remote_task};
  RemoteTask* task = find(task_id);
  if (task == nullptr) return;
  if (auto* committed = std::get_if<event::Committed>(&event)) {
    task->is_scheduled = false;
    if (!context_.must_overflow(committed->commit)) {
      return commit(task_id, std::move(committed->commit));
    }
    context_.overflow(std::move(committed->commit),
                      [this, life = std::weak_ptr{life_}, task_id](Commit moved) {
                        if (!life.expired() && find(task_id) != nullptr) {
                          commit(task_id, std::move(moved));
                        }
                      });
  } else if (auto* gave_up = std::get_if<event::GaveUp>(&event)) {
    task->is_scheduled = false;
    tell_owner(*task, message::GaveUp{task_id, std::move(gave_up->error)});
    erase(task_id);
  } else if (const auto* hopped = std::get_if<event::Continued>(&event)) {
    const Invocation& to = *hopped->to;
    tell_owner(*task, message::Continued{task_id, to.function, hopped->hops, to.inputs.front()});
  } else if (std::holds_alternative<event::WantsStart>(event)) {
    tell_owner(*task, message::WantsStart{task_id});
  } else {
    tell_owner(*task, message::Started{task_id});
  }
}

void RemoteTaskRunner::on(const to_router::Dequeued& dequeued) {
  const RemoteTaskId task_id{dequeued.invocation->key().remote_task};
  RemoteTask* task = find(task_id);
  if (task == nullptr) return;
  task->is_scheduled = false;
  const Why why = context_.scheduler.status().is_failing ? Why::cannot_run : Why::is_busy;
  decline({task_id, why, {}, dequeued.invocation->attempts, dequeued.invocation->is_suspect});
}

Time RemoteTaskRunner::dequeue_waiting(Time now) {
  for (; !patience_.empty(); patience_.pop_front()) {
    const auto [until, task_id] = patience_.front();
    const RemoteTask* task = find(task_id);
    if (task == nullptr) continue;
    if (until > now) return until;
    context_.scheduler.send(to_scheduler::Dequeue{task->key});
  }
  return never;
}

void RemoteTaskRunner::decline(const message::Declined& declined) {
  context_.send(find(declined.task_id)->owner, declined);
  erase(declined.task_id);
}

void RemoteTaskRunner::erase(RemoteTaskId task_id) {
  const RemoteTask task = std::move(tasks_.extract(task_id).mapped());
  if (task.is_fetching) --fetching_;
  if (--counts_[task.owner] == 0) counts_.erase(task.owner);
  if (task.is_scheduled) {
    context_.scheduler.send(Order{order::Cancel{task.key.request, {}, task.key.remote_task}});
  }
  context_.needs_placing = true;
  for (const auto& [number, done] : task.questions) done(nullptr, stopped_text);
}

}  // namespace sakia::impl
