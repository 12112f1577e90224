#pragma once

#include "buckets/work.hpp"
#include "core/recycled.hpp"

#include <list>

namespace sakia::impl {

/// The writers that wait for one strong collection. Requests take turns, so a fan-out of thousands
/// keeps another request waiting for one writer only. Each request's writers keep their order.
class WriterQueue {
 public:
  void push_back(InvocationKey key) {
    const auto [request, is_new] = requests_.try_emplace(key.request);
    if (is_new) request->second.place = line_.insert(line_.end(), key.request);
    request->second.writers.push_back(key);
  }
  /// For one that has had its turn, and must run again.
  void push_front(InvocationKey key) { repeats_.push_front(key); }
  void pop_front() {
    if (!repeats_.empty()) return repeats_.pop_front();
    const auto request = requests_.find(line_.front());
    request->second.writers.pop_front();
    line_.splice(line_.end(), line_, line_.begin());
    drop_if_empty(request);
  }
  /// Takes out those of the request's writers that `is_gone` names. The others keep its turn.
  template <class IsGone>
  void erase_if(RequestId id, IsGone is_gone) {
    repeats_.remove_if([&](InvocationKey key) { return key.request == id && is_gone(key); });
    const auto request = requests_.find(id);
    if (request == requests_.end()) return;
    request->second.writers.remove_if(is_gone);
    drop_if_empty(request);
  }

  [[nodiscard]] bool empty() const { return repeats_.empty() && line_.empty(); }
  [[nodiscard]] InvocationKey front() const {
    return repeats_.empty() ? requests_.at(line_.front()).writers.front() : repeats_.front();
  }

 private:
  template <class T>
  using List = std::list<T, Recycler<T>>;
  struct Waiting {
    List<RequestId>::iterator place;
    List<InvocationKey> writers;
  };
  using Requests = RecycledMap<RequestId, Waiting>;

  void drop_if_empty(Requests::iterator request) {
    if (!request->second.writers.empty()) return;
    line_.erase(request->second.place);
    requests_.erase(request);
  }

  List<InvocationKey> repeats_;  ///< They go before the line.
  List<RequestId> line_;         ///< Has each of `requests_` once.
  Requests requests_;
};

}  // namespace sakia::impl
