#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Lets items from any thread ride in a message that is already on its way. The message owns them,
/// so they go with it if it is dropped.
template <class Item>
class JointBatch {
 public:
  /// Where items are handed in.
  class Producer {
   public:
    /// Calls `send` with a new batch, unless the last is still to be taken.
    template <class Send>
    void add(Item item, Send send) {
      // Items may call back as they go, so it outlives the lock.
      std::shared_ptr<JointBatch> batch;
      const std::lock_guard lock{mutex_};  // Whoever joins a batch knows that it has been sent.
      batch = last_.lock();
      if (batch && batch->join(item)) return;
      last_ = batch = std::make_shared<JointBatch>();
      batch->join(item);
      send(batch);
    }

    /// Later items go in a later message.
    void start_anew() {
      const std::lock_guard lock{mutex_};
      last_.reset();
    }

   private:
    std::mutex mutex_;
    std::weak_ptr<JointBatch> last_;
  };

  std::vector<Item> take() {
    const std::lock_guard lock{mutex_};
    is_taken_ = true;
    return std::move(items_);
  }

 private:
  bool join(Item& item) {
    const std::lock_guard lock{mutex_};
    if (!is_taken_) items_.push_back(std::move(item));
    return !is_taken_;
  }

  std::mutex mutex_;
  std::vector<Item> items_;
  bool is_taken_ = false;
};

}  // namespace sakia::impl
