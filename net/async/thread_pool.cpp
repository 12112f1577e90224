#include "net/async/thread_pool.hpp"

#include "core/threads.hpp"

#include <list>
#include <mutex>
#include <utility>

#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>

namespace sakia::impl {

struct ThreadPool::Impl {
  explicit Impl(std::size_t threads) : pool{threads} {}

  boost::asio::thread_pool pool;
  std::mutex mutex;  ///< Guards the next two.
  std::list<boost::asio::steady_timer> timers;
  bool is_stopping = false;
};

ThreadPool::ThreadPool(std::size_t threads)
    : impl_{[threads] {
        require_room_for_threads(threads);  // Asio hangs if only some of them start.
        return std::make_unique<Impl>(threads);
      }()} {}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::post(Job job) { boost::asio::post(impl_->pool, std::move(job)); }

void ThreadPool::post_after(Duration delay, Job job) {
  Impl& impl = *impl_;
  const std::lock_guard lock{impl.mutex};
  if (impl.is_stopping) return post(std::move(job));
  const auto timer = impl.timers.emplace(impl.timers.end(), impl.pool, delay);
  timer->async_wait([&impl, timer, job = std::move(job)](const boost::system::error_code&) {
    job();
    const std::lock_guard erasing{impl.mutex};
    impl.timers.erase(timer);
  });
}

void ThreadPool::stop() {
  {
    const std::lock_guard lock{impl_->mutex};
    if (std::exchange(impl_->is_stopping, true)) return;
    for (auto& timer : impl_->timers) timer.cancel();
  }
  impl_->pool.join();
}

}  // namespace sakia::impl
