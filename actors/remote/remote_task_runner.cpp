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

/// 0 for an event of this node's engine.
RemoteTaskId task_id_of(const Event& event) {
  if (const auto* e = std::get_if<event::Committed>(&event))
    return RemoteTaskId{e->key.remote_task};
  if (const auto* e = std::get_if<event::Continued>(&event))
    return RemoteTaskId{e->to->request->remote_task};
  if (const auto* e = std::get_if<event::Started>(&event)) return RemoteTaskId{e->key.remote_task};
  if (const auto* e = std::get_if<event::GaveUp>(&event))
    return RemoteTaskId{e->invocation->key().remote_task};
  return {};
}

}  // namespace

RemoteTaskRunner::~RemoteTaskRunner() {
  for (const auto& [task_id, remote_task] : task_runner_) {
    context_.send(remote_task.owner, message::Declined{task_id, Why::has_stopped});
  }
}

RemoteTaskRunner::RemoteTask* RemoteTaskRunner::find(RemoteTaskId task_id) {
  const auto found = task_runner_.find(task_id);
  return found == task_runner_.end() ? nullptr : &found->second;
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
  RemoteTask& remote_task = task_runner_[task_id] = {from, invocation.key()};
  ++counts_[from];
  if (ObjectDirectory::is_local(invocation.inputs)) return start(task_id, std::move(invocation));
  remote_task.is_fetching = true;
  ++fetching_;
  std::vector<ObjectPtr> inputs = std::exchange(invocation.inputs, {});
  fetch(task_id, std::move(inputs),
        [this, task_id, &remote_task, invocation](std::vector<ObjectPtr> local) mutable {
          remote_task.is_fetching = false;
          --fetching_;
          invocation.inputs = std::move(local);
          start(task_id, std::move(invocation));
        });
}

void RemoteTaskRunner::start(RemoteTaskId task_id, Invocation invocation) {
  const Time now = context_.outbox.now();
  dispatcher_.apply(order::Run{std::make_shared<const Invocation>(std::move(invocation))}, now);
  patience_.emplace_back(now + remote_task_patience, task_id);
  context_.needs_dispatch = true;
}

void RemoteTaskRunner::fetch(RemoteTaskId task_id, std::vector<ObjectPtr> objects,
                             std::function<void(std::vector<ObjectPtr>)> then) {
  context_.object_directory.fetch(
      std::move(objects), [this, life = std::weak_ptr{life_}, task_id,
                           then = std::move(then)](ObjectDirectory::Fetched fetched) {
        const RemoteTask* remote_task = life.expired() ? nullptr : find(task_id);
        if (remote_task == nullptr) return;
        auto* local = std::get_if<0>(&fetched);
        if (local == nullptr) {
          const auto& failure = std::get<FetchFailure>(fetched);
          return decline({task_id, Why::cannot_fetch, failure.is_store_full ? failure.text : ""});
        }
        context_.object_directory.keep_copies(*local, remote_task->owner);
        then(std::move(*local));
      });
}

void RemoteTaskRunner::on(NodeId /*from*/, const message::Rerun& rerun) {
  const RemoteTask* remote_task = find(rerun.task_id);
  if (remote_task == nullptr) return;
  dispatcher_.apply(order::Rerun{remote_task->key}, context_.outbox.now());
  context_.needs_dispatch = true;
}

void RemoteTaskRunner::on(NodeId from, const message::Stop& stop) {
  if (find(stop.task_id) != nullptr) erase(stop.task_id);
  context_.addressees.push_back(from);
}

void RemoteTaskRunner::on_down(NodeId peer) {
  for (auto next = task_runner_.begin(); next != task_runner_.end();) {
    const auto& [task_id, remote_task] = *next++;
    if (remote_task.owner == peer) erase(task_id);
  }
}

void RemoteTaskRunner::look_up(RemoteTaskId task_id, message::Question question,
                               LookUpHandler done) {
  RemoteTask* remote_task = find(task_id);
  if (remote_task == nullptr) return done(nullptr, stopped_text);
  const RemoteTaskId number{context_.outbox.draw()};
  remote_task->questions[number] = std::move(done);
  context_.send(remote_task->owner, message::Ask{task_id, number, std::move(question)});
}

void RemoteTaskRunner::on(NodeId /*from*/, message::Found& found) {
  RemoteTask* remote_task = find(found.task_id);
  if (remote_task == nullptr) return;
  const auto answer = [remote_task, number = found.question](std::vector<ObjectPtr> local) {
    remote_task->questions.extract(number).mapped()(std::move(local.front()), {});
  };
  if (!found.object || ObjectDirectory::is_local({&found.object, 1})) return answer({found.object});
  fetch(found.task_id, {found.object}, answer);
}

void RemoteTaskRunner::tell_owner(const RemoteTask& remote_task, Message message) {
  context_.object_directory.keep(context_.send(remote_task.owner, std::move(message)),
                                 remote_task.owner);
}

void RemoteTaskRunner::commit(RemoteTaskId task_id, Commit done) {
  std::optional<ReadWriteSet> read_write_set;
  if (done.read_write_set) read_write_set = std::move(*done.read_write_set);
  tell_owner(*find(task_id),
             message::Committed{task_id, to_calls(std::move(done)), std::move(read_write_set)});
  erase(task_id);
}

bool RemoteTaskRunner::take(Event& event) {
  const RemoteTaskId task_id = task_id_of(event);
  if (task_id == RemoteTaskId{}) return false;
  const RemoteTask* remote_task = find(task_id);
  if (remote_task == nullptr) return true;
  if (auto* committed = std::get_if<event::Committed>(&event)) {
    if (!context_.must_overflow(committed->commit)) {
      commit(task_id, std::move(committed->commit));
      return true;
    }
    context_.overflow(std::move(committed->commit),
                      [this, life = std::weak_ptr{life_}, task_id](Commit moved) {
                        if (!life.expired() && find(task_id) != nullptr) {
                          commit(task_id, std::move(moved));
                        }
                      });
  } else if (auto* gave_up = std::get_if<event::GaveUp>(&event)) {
    tell_owner(*remote_task, message::GaveUp{task_id, std::move(gave_up->error)});
    erase(task_id);
  } else if (const auto* hopped = std::get_if<event::Continued>(&event)) {
    const Invocation& to = *hopped->to;
    tell_owner(*remote_task,
               message::Continued{task_id, to.function, hopped->hops, to.inputs.front()});
  } else {
    tell_owner(*remote_task, message::Started{task_id});
  }
  return true;
}

Time RemoteTaskRunner::decline_waiting(Time now) {
  for (; !patience_.empty(); patience_.pop_front()) {
    const auto [until, task_id] = patience_.front();
    const RemoteTask* remote_task = find(task_id);
    if (remote_task == nullptr) continue;
    if (until > now) return until;
    if (dispatcher_.take_back(remote_task->key)) {
      decline({task_id, dispatcher_.is_failing() ? Why::cannot_run : Why::is_busy});
    }
  }
  return never;
}

void RemoteTaskRunner::decline(const message::Declined& declined) {
  context_.send(find(declined.task_id)->owner, declined);
  erase(declined.task_id);
}

void RemoteTaskRunner::erase(RemoteTaskId task_id) {
  const RemoteTask remote_task = std::move(task_runner_.extract(task_id).mapped());
  if (remote_task.is_fetching) --fetching_;
  if (--counts_[remote_task.owner] == 0) counts_.erase(remote_task.owner);
  dispatcher_.apply(order::Cancel{remote_task.key.request, {}, remote_task.key.remote_task},
                    context_.outbox.now());
  context_.needs_dispatch = true;
  for (const auto& [number, done] : remote_task.questions) done(nullptr, stopped_text);
}

}  // namespace sakia::impl
