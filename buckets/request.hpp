#pragma once

#include "buckets/store.hpp"
#include "buckets/trigger_host.hpp"
#include "buckets/work.hpp"
#include "core/clock.hpp"

#include <boost/container/flat_map.hpp>
#include <boost/container/small_vector.hpp>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// An object on its way to a cross-request trigger.
struct Crossing {
  TriggerIndex trigger = 0;
  ObjectPtr object;
};

/// What an app's requests share.
struct RequestScope {
  RequestScope(std::shared_ptr<const Plan> app, std::shared_ptr<AppStore> app_store);

  const std::shared_ptr<const Plan> plan;
  const std::shared_ptr<AppStore> store;
  Time now;
  std::uint64_t last_object = 0;
  TriggerEffects effects;
  std::vector<std::unique_ptr<TriggerHost>> stateless;  ///< By trigger; null for the others.
  std::vector<Crossing> crossings;
  LedgerOutbox out;
};

/// One request: its unfinished invocations, its triggers and its buckets. It applies commits and
/// knows when it has succeeded or failed. After `error` is set, it must hear nothing more.
class Request {
 public:
  /// Its invocations count in `shared_count` too, if that is set, under the same limit.
  Request(RequestScope& scope, RequestInfo info, std::shared_ptr<std::uint64_t> shared_count);

  void invoke(FunctionIndex function, std::vector<ObjectPtr> inputs);
  /// Sends a copy of another bucket's or invocation's object, which shares its bytes.
  void pass_on(BucketIndex bucket, const ObjectRef& ref, const Payload& payload);
  void on(const event::Started& started);
  void on(const event::Continued& continued);
  void on(event::Committed& committed);
  void on(const event::GaveUp& gave_up);
  void on(const event::Persisted& persisted);
  void ring_timers();
  /// Keeps the first error.
  void fail(std::string error);

  /// After any of the above: closes what nothing more can reach. Returns true if it has ended.
  bool settle();

  [[nodiscard]] const std::string& error() const { return error_; }
  [[nodiscard]] bool has_unfinished() const { return !unfinished_.empty(); }
  [[nodiscard]] Time next_timer() const;
  /// What it is busy with, such as `function "map" had not finished`.
  [[nodiscard]] std::string describe_activity() const;
  std::vector<ObjectPtr> take_replies();

  /// For `Context::get`.
  [[nodiscard]] ObjectPtr find(BucketIndex bucket, const std::string& key) const;

  /// What holds its objects for a bucket actor, if it has sent any.
  [[nodiscard]] const TriggerHost* actor_proxy(TriggerIndex actor) const;
  /// As it ends: tells the bucket actors that hold its objects, so that they let go of them.
  void close_actors();
  /// Null if the actor does not hold it.
  ObjectPtr take_from(TriggerIndex actor, ObjectId object);

 private:
  [[nodiscard]] const Plan& plan() const { return *scope_.plan; }
  TriggerHost& host(TriggerIndex trigger);
  /// Runs `event(host)` and carries out what the trigger did. An exception fails the request.
  template <class Event>
  void with_trigger(TriggerIndex trigger, Event event);

  void send(BucketIndex bucket, const std::shared_ptr<StoredObject>& object);
  void expect(const Commit::Expect& expect);
  /// Counts an invocation as finished. Returns false if it no longer matters.
  bool finish(FunctionIndex function);
  void tell_finished(InvocationKey key, FunctionIndex function);
  /// Tells its watchers that it has failed. Returns whether any can go on without it.
  bool is_tolerated(const Invocation& failed);
  void spend(std::uint64_t invocations, FunctionIndex last);
  void cancel_needless_producers();
  [[nodiscard]] bool is_needless(FunctionIndex function) const;
  /// Returns whether any trigger closed.
  bool close_triggers();

  RequestScope& scope_;
  std::shared_ptr<const RequestInfo> info_;
  std::shared_ptr<std::uint64_t> shared_count_;
  std::uint64_t invocation_count_ = 0;
  std::uint64_t last_serial_ = 0;
  using Count = std::pair<FunctionIndex, std::uint64_t>;
  boost::container::flat_map<FunctionIndex, std::uint64_t, std::less<>,
                             boost::container::small_vector<Count, 4>>
      unfinished_;  ///< No count is 0.
  std::size_t unwritten_persists_ = 0;
  std::map<TriggerIndex, TriggerHost> triggers_;  ///< Made on their first event.
  std::vector<TriggerHost*> closable_;            ///< Those that hear `on_close`.
  std::map<TriggerIndex, Time> timers_;           ///< Of those that have one.
  std::vector<BucketIndex> finished_buckets_;     ///< All their triggers need no more.
  std::map<std::pair<BucketIndex, std::string>, ObjectPtr> kept_;
  std::vector<ObjectPtr> replies_;
  std::string tolerated_error_;
  std::string error_;
};

}  // namespace sakia::impl
