#include "cli/early_exit.hpp"

#include <sakia/error.hpp>
#include "cli/console.hpp"
#include "core/threads.hpp"

#include <semaphore.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

namespace sakia::impl {
namespace {

constexpr std::array ending_signals{SIGINT, SIGTERM, SIGHUP};

std::mutex exit_mutex;  // Guards `last_work`. An early exit takes it for good.
std::function<void()> last_work;

sem_t signal_came;
std::atomic<int> signal_number{0};

void finish_work() {
  exit_mutex.lock();
  // On a thread, since it may block too. What the work cancels is no news to the user.
  std::packaged_task<void()> task{[] {
    console().mute();
    if (last_work) last_work();
  }};
  const auto done = task.get_future();
  try {
    start_thread(std::move(task)).detach();
  } catch (const Error&) {
    return;  // Ending matters more than the last work.
  }
  done.wait_for(std::chrono::seconds{5});
}

void on_signal(int number) {
  signal_number = number;
  ::sem_post(&signal_came);
}

void await_signal() {
  while (::sem_wait(&signal_came) != 0) continue;
  finish_work();
  std::raise(signal_number);  // The handler is spent, so the shell sees which signal it was.
}

}  // namespace

void exit_early(ExitStatus status) {
  finish_work();
  std::_Exit(static_cast<int>(status));
}

void exit_early_on_signals() {
  ::sem_init(&signal_came, 0, 0);
  start_thread(await_signal).detach();
  for (const int number : ending_signals) {
    struct sigaction action {};
    ::sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;  // As under nohup.
    action.sa_handler = on_signal;
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    ::sigaction(number, &action, nullptr);
  }
}

LastWork::LastWork(std::function<void()> work) {
  const std::lock_guard lock{exit_mutex};
  last_work = std::move(work);
}

LastWork::~LastWork() {
  const std::lock_guard lock{exit_mutex};
  last_work = nullptr;
}

}  // namespace sakia::impl
