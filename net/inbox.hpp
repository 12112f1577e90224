// Work that other threads hand to the loop.
#pragma once

#include "net/loop.hpp"

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace sakia::impl {

/// Runs actions on the loop, in order. Whoever may outlive their target holds a share of this.
class Inbox final : Loop::Job, public std::enable_shared_from_this<Inbox> {
 public:
  explicit Inbox(Loop& loop) : loop_{loop} {}

  /// Any thread may call it. The action must not throw.
  void post(std::function<void()> action);
  /// On the loop, and outside an action: drops all that have not run, and all later ones.
  void close();

 private:
  void run() override;

  Loop& loop_;
  std::mutex mutex_;
  std::vector<std::function<void()>> actions_;
  std::shared_ptr<Inbox> while_posted_;
  bool is_closed_ = false;
};

}  // namespace sakia::impl
