#pragma once

#include "actors/remote/version_context.hpp"
#include "actors/scheduler/dispatcher.hpp"

#include <deque>
#include <map>

namespace sakia::impl {

/// A worker's side of scheduling across nodes: the invocations that it runs for other homes. Its
/// dispatcher has each under its errand, as `RequestInfo::guest`.
class Guests {
 public:
  Guests(Outpost& outpost, Dispatcher& dispatcher) : outpost_{outpost}, dispatcher_{dispatcher} {}
  Guests(const Guests&) = delete;
  /// Declines them all.
  ~Guests();

  void on(NodeId from, message::Run& run);
  void on(NodeId from, const message::Rerun& rerun);
  void on(NodeId from, const message::Stop& stop);
  void on(NodeId from, message::Found& found);
  void on_down(NodeId peer);

  /// Sends a guest's event to its home. Returns false for an event of this node's ledger.
  bool take(Event& event);
  /// Declines those that have found no executor. Returns when to call it again.
  Time decline_waiting(Time now);
  /// If the guest is stopped first, `done` gets an error.
  void look_up(Errand errand, message::Question question, LookUpHandler done);

  [[nodiscard]] std::size_t size() const { return guests_.size(); }
  /// Those that the dispatcher does not have yet.
  [[nodiscard]] std::size_t fetching() const { return fetching_; }
  [[nodiscard]] std::size_t count_of(NodeId home) const;

 private:
  struct Guest {
    NodeId home{};
    InvocationKey key;
    bool is_fetching = false;
    std::map<Errand, LookUpHandler> questions{};
  };

  Guest* find(Errand errand);
  void start(Errand errand, Invocation invocation);
  /// Calls `then` with local copies, unless the guest has gone or is declined for want of them.
  void fetch(Errand errand, std::vector<ObjectPtr> objects,
             std::function<void(std::vector<ObjectPtr>)> then);
  void commit(Errand errand, Commit done);
  void tell_home(const Guest& guest, const Message& message);
  void decline(const message::Declined& declined);
  void erase(Errand errand);

  Outpost& outpost_;
  Dispatcher& dispatcher_;
  const std::shared_ptr<int> life_ = std::make_shared<int>();
  std::map<Errand, Guest> guests_;
  std::map<NodeId, std::size_t> counts_;
  std::size_t fetching_ = 0;
  std::deque<std::pair<Time, Errand>> patience_;  ///< When each must have begun.
};

}  // namespace sakia::impl
