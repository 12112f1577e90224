#pragma once

#include "buckets/reorder_buffer.hpp"
#include "buckets/request.hpp"
#include "buckets/shared_triggers.hpp"
#include "buckets/work.hpp"
#include "core/clock.hpp"

#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>

namespace sakia::impl {

/// An app's buckets: all its requests, and the triggers across them. It decides what fires and
/// when a request has ended. Events and a time go in, and `out()` fills; it has no clock or thread.
class Ledger {
 public:
  /// `origin` goes into the IDs of the requests that its triggers start.
  Ledger(std::shared_ptr<const Plan> plan, std::shared_ptr<AppStore> store, std::uint64_t origin);

  /// Rings the timers that are due. Call it before the events of that time.
  void advance(Time now);
  void apply(Event event);

  LedgerOutbox& out() { return scope_.out; }
  [[nodiscard]] Time next_timer() const;
  [[nodiscard]] bool has_requests() const { return !requests_.empty(); }

  /// For `Context::get`.
  [[nodiscard]] ObjectPtr find(RequestId request, BucketIndex bucket, const std::string& key) const;

 private:
  struct Entry {
    Entry(RequestScope& scope, RequestInfo info, std::shared_ptr<std::uint64_t> shared_count)
        : id{info.id}, request{scope, std::move(info), std::move(shared_count)} {}

    RequestId id;
    Request request;
    std::uint64_t number = 0;  ///< In order of their beginning.
    Duration timeout{};
    Time deadline = never;
    Time alarm = never;  ///< Its place in `alarms_`.
  };

  struct Drain {
    std::size_t callers = 0;
    Time deadline = never;
    std::shared_ptr<std::uint64_t> invocation_count = std::make_shared<std::uint64_t>(0);
  };

  /// A bucket actor's failures since it last consumed an object, and those of each object.
  struct Crashes {
    int in_a_row = 0;
    std::map<ObjectId, int> by_culprit;

    void forget(ObjectId consumed) {
      in_a_row = 0;
      by_culprit.erase(consumed);
    }
  };

  void on(event::Begin& begin);
  void on(event::Cancel& cancel);
  void on(event::Drain& drain);
  void on(event::Decided& decided);
  void on(event::ActorRestarted& restarted);
  /// The events of one request.
  template <class RequestEvent>
  void on(RequestEvent& event);

  Entry* find(RequestId request);
  Entry& open(RequestInfo info, std::shared_ptr<std::uint64_t> shared_count);
  Entry& open_firing(Params params);
  void start(Entry& entry, FunctionIndex function, std::vector<ObjectPtr> inputs);
  /// After a request has heard an event. It may end, and `entry` with it.
  void settle(Entry& entry);
  void end(Entry& entry, Outcome::State state, std::string error);
  void set_alarm(Entry& entry, Time time);
  /// Does all that follows for the cross-request triggers.
  void settle_shared();
  bool take_shared_outbox();
  bool drain_step();

  RequestScope scope_;
  SharedTriggers shared_{scope_};
  RequestId last_firing_;
  std::uint64_t last_number_ = 0;
  std::unordered_map<RequestId, Entry, RequestIdHash> requests_;
  std::set<std::pair<Time, RequestId>> alarms_;
  std::vector<bool> feeds_ordered_trigger_;  ///< By function.
  ReorderBuffer reorder_;
  std::optional<Drain> drain_;
  std::map<TriggerIndex, Crashes> crashes_;
};

}  // namespace sakia::impl
