#include "server/api/reporter.hpp"

#include "core/threads.hpp"
#include "server/api/json.hpp"

#include <pthread.h>

#include <algorithm>
#include <iterator>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;
using Steady = std::chrono::steady_clock;

/// Those who follow a busy log get its lines in batches.
constexpr Duration line_interval = 20ms;

}  // namespace

Reporter::Reporter(ServerLog& log) : log_{log}, thread_{start_thread([this] { run(); })} {
  log_.listen([this] {
    const std::lock_guard lock{mutex_};
    has_line_ = true;
    changed_.notify_one();
  });
}

Reporter::~Reporter() {
  log_.listen({});
  {
    const std::lock_guard lock{mutex_};
    is_stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Reporter::answer(Responder responder, std::function<std::optional<HttpResponse>()> make) {
  add({std::move(responder), [make = std::move(make)](bool) { return make(); }, {}});
}

void Reporter::answer_from_log(Responder responder, LogQuery query, Duration wait) {
  auto attempt = [this, query = std::move(query)](bool is_last) mutable {
    const LogPage page = log_.read(query);
    query.after = page.next;
    const bool is_empty = page.lines.empty() && page.dropped == 0;
    return is_empty && !is_last ? std::nullopt : std::optional{to_response(page)};
  };
  add({std::move(responder), std::move(attempt), Steady::now() + wait});
}

void Reporter::add(Task task) {
  {
    const std::lock_guard lock{mutex_};
    added_.push_back(std::move(task));
  }
  changed_.notify_one();
}

void Reporter::run() {
  ::pthread_setname_np(::pthread_self(), "sakia-reporter");
  const auto settle = [](Task& task) {
    try {
      if (!task.responder.is_awaited()) return true;
      const bool is_last = Steady::now() >= task.deadline;
      auto response = task.attempt(is_last);
      if (!response) return is_last;
      task.responder.send(std::move(*response));
    } catch (const std::exception& error) {
      task.responder.send(problem(500, error.what()));
    }
    return true;
  };

  std::vector<Task> waiting;
  Steady::time_point next_look;  ///< At the log, for those who wait.
  std::unique_lock lock{mutex_};
  while (!is_stopping_) {
    Steady::time_point until = has_line_ ? next_look : Steady::time_point::max();
    for (const Task& task : waiting) until = std::min(until, task.deadline);
    const bool is_due = Steady::now() >= until;
    if (!is_due && added_.empty()) {
      changed_.wait_until(lock, until);
      continue;
    }
    if (is_due) has_line_ = false;
    std::vector<Task> added = std::exchange(added_, {});
    lock.unlock();
    if (is_due) next_look = Steady::now() + line_interval;
    std::erase_if(waiting,
                  [&](Task& task) { return is_due ? settle(task) : !task.responder.is_awaited(); });
    std::erase_if(added, settle);
    std::ranges::move(added, std::back_inserter(waiting));
    lock.lock();
  }
}

}  // namespace sakia::impl
