#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace sakia::impl {

class HttpServer;

/// `HttpServer`s on several loops that share one port and one limit on connections. They are each
/// other's siblings, and go by their index. Thread-safe.
class HttpServerGroup {
 public:
  explicit HttpServerGroup(std::size_t size) : siblings_(size) {}

  [[nodiscard]] std::size_t size() const { return siblings_.size(); }
  /// Its open connections, with those on their way to it.
  [[nodiscard]] std::uint64_t load_of(std::size_t sibling) const {
    return siblings_.at(sibling).load;
  }
  /// Of those that have started and are not stopping, the first with the least load. 0 if none is.
  [[nodiscard]] std::size_t least_loaded() const;

 private:
  friend class HttpServer;

  struct Decrement {
    void operator()(std::atomic<std::uint64_t>* count) const { --*count; }
  };
  /// One of a count. Its destructor takes that back.
  using Counted = std::unique_ptr<std::atomic<std::uint64_t>, Decrement>;
  static Counted count_in(std::atomic<std::uint64_t>& count) {
    ++count;
    return Counted{&count};
  }

  struct Arrival;
  using Receiver = std::function<void(std::shared_ptr<Arrival>)>;

  struct Sibling {
    std::atomic<std::uint64_t> load{0};
    std::atomic<bool> is_open{false};
    std::mutex mutex;  ///< For changes of `is_open`, and for `receiver`.
    Receiver receiver;
  };

  void open(std::size_t sibling, Receiver receiver);
  /// It takes no further reservations, but gets the connections that have one.
  void close(std::size_t sibling);
  /// It gets nothing more.
  void leave(std::size_t sibling);
  /// Adds a connection to its load. Null unless it is open.
  Counted reserve(std::size_t sibling);
  void send(std::size_t sibling, std::shared_ptr<Arrival> arrival);

  std::vector<Sibling> siblings_;
  std::atomic<std::uint64_t> admitted_{0};  ///< The connections that count towards the limit.
};

}  // namespace sakia::impl
