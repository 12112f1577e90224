#pragma once

#include <sakia/time.hpp>

#include <cstddef>
#include <functional>
#include <memory>

namespace sakia::impl {

/// Threads for work that blocks: Asio's pool, behind a header that compiles quickly. Thread-safe.
class ThreadPool {
 public:
  /// A job must not throw.
  using Job = std::function<void()>;

  /// Throws `Error` if the threads cannot start.
  explicit ThreadPool(std::size_t threads);
  ~ThreadPool();

  void post(Job job);
  /// For a thread that has no loop. On a loop, use `Strand::after`.
  void post_after(Duration delay, Job job);
  /// Runs every job now, delayed ones too, and ends the threads. Later jobs never run.
  void stop();

 private:
  struct Impl;
  const std::unique_ptr<Impl> impl_;
};

}  // namespace sakia::impl
