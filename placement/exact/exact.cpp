#include "placement/exact/exact.hpp"

#include "core/fd.hpp"
#include "core/file.hpp"
#include "placement/cost.hpp"
#include "placement/exact/cbc.hpp"
#include "placement/feasibility.hpp"
#include "placement/replicas.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <msgpack.hpp>

#include <csignal>

namespace sakia::impl::placement {
namespace {

using End = ExactPlan::End;
using SteadyClock = std::chrono::steady_clock;

/// From the solver's process. It has a placement, or else a bound.
struct Finding {
  double bound = 0;
  std::vector<std::vector<NodeIndex>> replicas{};
  std::vector<NodeIndex> leaders{};
  MSGPACK_DEFINE(bound, replicas, leaders)
};

/// Sanitizers reserve terabytes of addresses, so the limit counts from what is in use.
void limit_memory(std::uint64_t bytes) {
  const rlim_t most = bytes + std::stoull(read_file("/proc/self/statm")) * ::getpagesize();
  rlimit limit{};
  ::getrlimit(RLIMIT_AS, &limit);
  limit.rlim_cur = std::min(limit.rlim_cur, most);
  ::setrlimit(RLIMIT_AS, &limit);
}

End solve_here(const Instance& instance, double objective, std::uint64_t memory, int pipe) try {
  // The solver prints some complaints whatever its level of logging.
  ::dup2(::open("/dev/null", O_WRONLY), STDOUT_FILENO);
  limit_memory(memory);
  std::set_new_handler([] { ::_exit(static_cast<int>(End::out_of_memory)); });
  const auto tell = [&](const Finding& finding) {
    msgpack::sbuffer bytes;
    msgpack::pack(bytes, finding);
    write_all(pipe, {bytes.data(), bytes.size()}, "the solver's pipe");
  };
  const double weight = weights_of(instance).latency;
  const Program program = formulate(instance);
  const Findings findings{[&](std::span<const double> values) {
                            auto [replicas, leaders] = program.placement(instance, values);
                            tell({0, std::move(replicas), std::move(leaders)});
                          },
                          [&](double cost) { tell({cost * weight}); }};
  return solve_with_cbc(program, objective / weight, findings) ? End::optimal : End::solver_failed;
} catch (...) {
  return End::solver_failed;
}

/// The solver's process, which ends with this object at the latest.
class SolverProcess {
 public:
  SolverProcess(const Instance& instance, double objective, std::uint64_t memory) {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) != 0) throw_errno("cannot make a pipe for the solver");
    pipe_ = Fd{ends[0]};
    const Fd write_end{ends[1]};
    pid_ = ::fork();
    if (pid_ < 0) throw_errno("cannot start the solver");
    if (pid_ > 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::_exit(static_cast<int>(solve_here(instance, objective, memory, ends[1])));
  }
  SolverProcess(const SolverProcess&) = delete;
  SolverProcess& operator=(const SolverProcess&) = delete;
  ~SolverProcess() {
    if (pid_ <= 0) return;
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  End listen(SteadyClock::time_point deadline, const std::function<void(Finding)>& on_finding) {
    msgpack::unpacker unpacker;
    while (SteadyClock::now() < deadline) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - SteadyClock::now());
      pollfd readable{pipe_.get(), POLLIN, 0};
      if (::poll(&readable, 1, std::clamp<std::int64_t>(left.count(), 0, 1000)) <= 0) continue;
      unpacker.reserve_buffer();
      const std::size_t size = read_some(
          pipe_.get(), {unpacker.buffer(), unpacker.buffer_capacity()}, "the solver's pipe");
      if (size == 0) return wait();
      unpacker.buffer_consumed(size);
      for (msgpack::object_handle one; unpacker.next(one);) on_finding(one->as<Finding>());
    }
    return End::out_of_time;
  }

 private:
  End wait() {
    int status = 0;
    ::waitpid(std::exchange(pid_, 0), &status, 0);
    return WIFEXITED(status) && WEXITSTATUS(status) <= static_cast<int>(End::solver_failed)
               ? static_cast<End>(WEXITSTATUS(status))
               : End::solver_failed;
  }

  Fd pipe_;
  pid_t pid_ = 0;
};

}  // namespace

ExactPlan place_exactly(const Instance& instance, Plan start, const ExactLimits& limits) {
  const auto deadline = SteadyClock::now() + limits.time;
  double objective = score(instance, start).objective;
  double bound = simple_bound(instance);
  ExactPlan best{std::move(start)};
  if (objective <= bound) return best;

  bool was_misled = false;
  SolverProcess solver{instance, objective, limits.memory};
  best.end = solver.listen(deadline, [&](Finding finding) {
    bound = std::max(bound, finding.bound);
    if (finding.replicas.empty()) return;
    Plan plan = scheduled(instance, {std::move(finding.replicas), std::move(finding.leaders)});
    was_misled = find_violation(instance, plan).has_value();
    const double found = was_misled ? endless : score(instance, plan).objective;
    if (found >= objective) return;
    objective = found;
    static_cast<Plan&>(best) = std::move(plan);
  });
  if (was_misled && best.end == End::optimal) best.end = End::solver_failed;
  if (best.end != End::optimal) best.gap = std::max(0.0, 1 - bound / objective);
  return best;
}

}  // namespace sakia::impl::placement
