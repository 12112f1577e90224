#pragma once

#include "buckets/work.hpp"
#include "core/recycled.hpp"

#include <deque>
#include <list>

namespace sakia::impl {

/// The writers that wait for one strong collection. Requests take turns, so a fan-out of thousands
/// keeps another request waiting for one writer only. Each request's writers keep their order.
class WriterQueue {
 public:
  void push_back(InvocationKey key) {
    const auto [request, is_new] = behind_.try_emplace(key.request);
    is_new ? line_.push_back({key}) : request->second.push_back(key);
  }
  /// For one that has had its turn, and must run again.
  void push_front(InvocationKey key) { line_.push_front({key, true}); }
  void pop_front() {
    const Place first = line_.front();
    line_.pop_front();
    if (first.is_repeat) return;
    const auto request = behind_.find(first.key.request);
    if (request->second.empty()) return void(behind_.erase(request));
    line_.push_back({request->second.front()});
    request->second.pop_front();
  }

  [[nodiscard]] bool empty() const { return line_.empty(); }
  [[nodiscard]] InvocationKey front() const { return line_.front().key; }

 private:
  struct Place {
    InvocationKey key;
    bool is_repeat = false;
  };

  std::deque<Place> line_;  ///< Has each request once, apart from repeats.
  RecycledMap<RequestId, std::list<InvocationKey>> behind_;  ///< For each request in the line.
};

}  // namespace sakia::impl
