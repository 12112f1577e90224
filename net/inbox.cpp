#include "net/inbox.hpp"

#include <utility>

namespace sakia::impl {

void Inbox::post(std::function<void()> action) {
  const std::lock_guard lock{mutex_};  // Also keeps `close`, and so the loop's end, waiting.
  if (is_closed_) return;
  actions_.push_back(std::move(action));
  if (while_posted_) return;
  while_posted_ = shared_from_this();
  loop_.post(*this);
}

void Inbox::close() {
  std::unique_lock lock{mutex_};
  is_closed_ = true;
  const auto dropped = std::exchange(actions_, {});
  lock.unlock();
}

void Inbox::run() {
  std::unique_lock lock{mutex_};
  const auto self = std::exchange(while_posted_, nullptr);
  auto actions = std::exchange(actions_, {});
  lock.unlock();
  for (auto& action : actions) std::exchange(action, nullptr)();
}

}  // namespace sakia::impl
