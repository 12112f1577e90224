// Messages of any size, cut into parts and put together again.
#pragma once

#include "core/limits.hpp"

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <utility>

namespace sakia::impl {

/// An empty one that is not the last adds nothing to any message, and so serves as a heartbeat.
struct MessagePart {
  static constexpr std::size_t largest = 64 * limits::kib;

  bool is_last = false;
  std::string bytes;
};

/// The messages that wait for one connection. One that fits a part is never copied.
class Backlog {
 public:
  void push(std::string message) {
    size_ += message.size() + overhead;
    messages_.push_back(std::move(message));
  }

  /// Only if it is not empty.
  MessagePart pop() {
    std::string& message = messages_.front();
    const std::size_t size = message.size();
    MessagePart part{size - taken_ <= MessagePart::largest,
                     size <= MessagePart::largest ? std::move(message) : cut(message)};
    if (!part.is_last) return part;
    size_ -= size + overhead;
    taken_ = 0;
    messages_.pop_front();
    return part;
  }

  [[nodiscard]] bool empty() const { return messages_.empty(); }
  /// About the memory that it holds.
  [[nodiscard]] std::uint64_t size() const { return size_; }

 private:
  static constexpr std::size_t overhead = 64;

  std::string cut(const std::string& message) {
    return message.substr(std::exchange(taken_, taken_ + MessagePart::largest),
                          MessagePart::largest);
  }

  std::deque<std::string> messages_;
  std::size_t taken_ = 0;  ///< Of the first.
  std::uint64_t size_ = 0;
};

class MessageAssembly {
 public:
  /// Gives the message that the part ends.
  std::optional<std::string> add(MessagePart part) {
    if (so_far_.empty()) {
      so_far_ = std::move(part.bytes);
    } else {
      so_far_ += part.bytes;
    }
    if (!part.is_last) return std::nullopt;
    return std::exchange(so_far_, {});
  }

 private:
  std::string so_far_;
};

}  // namespace sakia::impl
