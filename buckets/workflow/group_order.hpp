#pragma once

#include "buckets/work.hpp"

#include <list>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Runs the firings of one trigger for one group one after another, in the order in which they are
/// added. Each is a whole request. Until its turn, its invocations are kept from the scheduler.
class GroupOrder {
 public:
  void add(RequestId firing, TriggerIndex trigger, const std::string& group);
  /// Returns false if it must wait, and then keeps it.
  bool admit(order::Run& run) { return firings_.empty() || admit_firing(run); }
  /// Whether it is a firing behind another.
  [[nodiscard]] bool is_waiting(RequestId request) const;
  /// Forgets the invocations that wait, and leaves the firing in its place.
  void cancel(const order::Cancel& cancel);
  /// For any request that has ended. Returns the invocations that are to start now.
  std::vector<order::Run> remove(RequestId firing);

  /// On a server: the same, but only once the next commit batch is stored.
  void remove_when_stored(RequestId firing);
  void on_storing() { storing_ = std::exchange(unsaved_, {}); }
  /// The firings to `remove` now.
  std::vector<RequestId> take_stored() { return std::exchange(storing_, {}); }

  /// The firings behind the first of a line, in order. Empty for any other request.
  [[nodiscard]] std::vector<RequestId> behind(RequestId first) const;
  /// Forgets the line of that firing, and starts nothing.
  void remove_line(RequestId firing);

  /// These add the invocations that wait.
  void describe(const Plan& plan, RequestId request, RequestActivity& activity) const;
  void describe(AppActivity& activity) const;

 private:
  using Lines = std::map<std::pair<TriggerIndex, std::string>, std::list<RequestId>>;

  struct Firing {
    Lines::iterator line;
    std::list<RequestId>::iterator place;
    std::vector<order::Run> held{};
  };

  bool admit_firing(order::Run& run);

  Lines lines_;
  std::unordered_map<RequestId, Firing, RequestIdHash> firings_;
  std::vector<RequestId> unsaved_;
  std::vector<RequestId> storing_;
};

}  // namespace sakia::impl
