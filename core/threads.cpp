#include "core/threads.hpp"

#include <sakia/error.hpp>

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <shared_mutex>
#include <vector>

namespace sakia::impl {

void throw_start_failure(const std::string& what, int error) {
  throw Error{"cannot start " + what + ": " +
              (error == EAGAIN
                   ? "the limit on processes and threads is reached (raise `ulimit -u`, "
                     "or the limit of the container, service or sandbox)"
                   : std::generic_category().message(error))};
}

void require_room_for_threads(std::size_t count) {
  struct Probe {
    std::shared_mutex* gate;
    pthread_t thread{};
    pid_t id = 0;
  };
  const auto wait_at_gate = [](void* given) -> void* {
    auto& probe = *static_cast<Probe*>(given);
    probe.id = ::gettid();
    const std::shared_lock passed{*probe.gate};
    return nullptr;
  };

  std::shared_mutex gate;
  std::vector<Probe> probes(count, Probe{&gate});
  std::size_t started = 0;
  int error = 0;
  gate.lock();
  for (Probe& probe : probes) {
    error = ::pthread_create(&probe.thread, nullptr, wait_at_gate, &probe);
    if (error != 0) break;
    ++started;
  }
  gate.unlock();
  probes.resize(started);
  for (const Probe& probe : probes) {
    ::pthread_join(probe.thread, nullptr);
    // It counts against the limit for a moment longer.
    while (::tgkill(::getpid(), probe.id, 0) == 0) std::this_thread::yield();
  }
  if (error != 0) throw_start_failure(std::to_string(count) + " more threads", error);
}

}  // namespace sakia::impl
