#include "cli/printer.hpp"

#include "cli/console.hpp"
#include "core/limits.hpp"
#include "core/threads.hpp"

#include <unistd.h>

#include <utility>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// Smaller results share a system call. Larger ones are written from the store, with no copy.
constexpr std::size_t gathered_size = 64 * limits::kib;

bool is_small(const Result& result) {
  std::size_t size = 0;
  for (const Object& reply : result.replies()) size += reply.size();
  return size < gathered_size;
}

}  // namespace

Printer::Printer(Options options)
    : options_{std::move(options)}, thread_{start_thread([this] { keep_printing(); })} {}

void Printer::admit(Ticket ticket) {
  std::unique_lock lock{mutex_};
  has_room_.wait(lock, [&] {
    const bool fits = backlog_bytes_ == 0 || backlog_bytes_ + ticket.size <= options_.most_bytes;
    return fits && backlog_ < limits::stream_lines;
  });
  ++backlog_;
  backlog_bytes_ += ticket.size;
}

void Printer::add(Ticket ticket, Result result) {
  {
    const std::lock_guard lock{mutex_};
    jobs_.push_back({ticket, std::move(result)});
    if (std::exchange(options_.hold_firings, false)) release_firings();
  }
  has_jobs_.notify_one();
}

void Printer::fail(Ticket ticket, const std::string& cause) {
  report(ticket, cause);
  give_back(1, ticket.size);
}

void Printer::add_firing(Result result) {
  {
    const std::lock_guard lock{mutex_};
    ++backlog_;
    const std::uint64_t position = result.firing().value();
    early_firings_.emplace(position, std::move(result));
    if (!options_.hold_firings) release_firings();
  }
  has_jobs_.notify_one();
}

void Printer::stop_holding() {
  {
    const std::lock_guard lock{mutex_};
    if (!std::exchange(options_.hold_firings, false)) return;
    release_firings();
  }
  has_jobs_.notify_one();
}

void Printer::finish() {
  {
    const std::lock_guard lock{mutex_};
    finishing_ = true;
  }
  has_jobs_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Printer::release_firings() {
  while (auto firing = early_firings_.extract(next_firing_)) {
    jobs_.push_back({{}, std::move(firing.mapped())});
    ++next_firing_;
  }
}

void Printer::keep_printing() {
  try {
    for (auto jobs = take_jobs(); !jobs.empty(); jobs = take_jobs()) {
      const std::size_t count = jobs.size();
      std::uint64_t bytes = 0;
      for (Job& job : jobs) {
        bytes += job.ticket.size;
        print(Job{std::move(job)});
      }
      flush();
      give_back(count, bytes);
    }
  } catch (const Error& error) {
    options_.on_broken_output(error);
  }
}

std::vector<Printer::Job> Printer::take_jobs() {
  std::unique_lock lock{mutex_};
  // Waking this thread for each result of a busy stream would cost more than the request did.
  constexpr std::size_t busy = 64;
  if (backlog_ >= busy && jobs_.size() < busy) {
    lock.unlock();
    std::this_thread::sleep_for(500us);
    lock.lock();
  }
  has_jobs_.wait(lock, [&] { return !jobs_.empty() || finishing_; });
  return std::exchange(jobs_, {});
}

void Printer::print(const Job& job) {
  const Result& result = job.result;
  const bool one_of_many = job.ticket.line != 0 || result.firing();
  if (!result.ok()) {
    flush();
    report(job.ticket, result.error());
  } else if (one_of_many && is_small(result)) {
    for (const Object& reply : result.replies()) gathered_ += reply.text();
    if (gathered_.size() >= gathered_size) flush();
  } else {
    flush();
    if (one_of_many || !result.replies().empty()) console().yield_to_output();
    result.write_to(STDOUT_FILENO);
  }
}

void Printer::flush() {
  if (!gathered_.empty()) console().print(gathered_);
  gathered_.clear();
}

void Printer::report(Ticket ticket, const std::string& cause) {
  ++failures_;
  console().report(ticket.line == 0 ? cause : "line " + std::to_string(ticket.line) + ": " + cause);
}

void Printer::give_back(std::size_t count, std::uint64_t bytes) {
  {
    const std::lock_guard lock{mutex_};
    backlog_ -= count;
    backlog_bytes_ -= bytes;
  }
  has_room_.notify_all();
}

}  // namespace sakia::impl
