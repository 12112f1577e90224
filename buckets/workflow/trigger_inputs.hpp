#pragma once

#include "buckets/workflow/input_queue.hpp"
#include "buckets/workflow/request.hpp"

#include <boost/container/small_vector.hpp>

#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Decides when objects may reach an app's cross-request triggers, so that running work side by
/// side, retrying it or pausing it does not change their order. At a trigger with
/// `in_request_order`, an object waits for all older requests that can still send there, and for
/// the invocations that its own request runs beside its sender.
class TriggerInputs {
 public:
  /// What one request means to one trigger that keeps an order.
  struct Hold {
    Time at = never;            ///< In the trigger's queue.
    std::uint64_t senders = 0;  ///< Its unfinished work that can reach the bucket.
    bool is_parallel = false;   ///< Some have run side by side, so its own objects wait too.
    bool runs_firing = false;   ///< It is a firing that later ones must wait for.
    Time rank = Time::min();    ///< The highest event time so far of the commit at hand.
  };
  /// One request's place in the order.
  struct Sender {
    Time position;
    /// It has no work that can send, and takes a new position once it has.
    bool is_resting = false;
    /// The trigger that has fired it, while something waits for it to end.
    std::optional<TriggerIndex> awaited_by{};
    boost::container::small_vector<Hold, 1> holds{};  ///< By `ordered_`.
  };

  /// `plan` must outlive it.
  explicit TriggerInputs(const Plan& plan);

  /// For a request that begins now.
  Sender add(Time now);
  /// Before the request hears that an invocation has finished.
  void on_finishing(Sender& sender, FunctionIndex function);
  /// Has the request's own objects wait too, as if its invocations had run side by side.
  void hold_own_objects(Sender& sender);
  /// Before the request's new objects are placed.
  void on_sending(Sender& sender, Time now);
  /// After the request has heard any event.
  void update(Sender& sender, const Request& request, Time now);
  void remove(Sender& sender);

  /// Merges the commits of one request by event time, and keeps the order within each.
  Time rank_of(Sender& sender, const CrossRequestObject& sent);
  [[nodiscard]] bool is_next(TriggerIndex trigger, Time position) const;
  void push(CrossRequestObject sent, Time position, Time rank);
  /// The next object of any trigger that need wait no longer.
  std::optional<CrossRequestObject> pop();
  void clear(TriggerIndex trigger);
  void hold_outside(TriggerIndex trigger, Time hold) { queues_.at(trigger).outside_hold = hold; }

  [[nodiscard]] const InputQueue& queue(TriggerIndex trigger) const { return queues_.at(trigger); }
  /// The objects that wait.
  [[nodiscard]] std::size_t size() const { return size_; }
  /// About the memory that they take.
  [[nodiscard]] std::uint64_t bytes() const;
  /// Whether any object waits, or may still come from outside.
  [[nodiscard]] bool awaits_objects() const;
  /// The position of the oldest work that the trigger is yet to hear from, or `never`.
  [[nodiscard]] Time backlog_from(TriggerIndex trigger) const;
  /// The triggers that keep an order, of objects or of firings.
  [[nodiscard]] const std::vector<TriggerIndex>& ordered() const { return ordered_; }
  /// What these requests mean to that trigger in another version of the app.
  [[nodiscard]] Time hold_for_others(TriggerIndex trigger) const;

 private:
  Time next_position(Time now);
  [[nodiscard]] Time place_of(TriggerIndex trigger, Time position) const;
  void move_hold(Sender& sender, std::size_t index);
  void note_firing(Sender& sender, std::size_t index, bool runs_firing);

  const Plan& plan_;
  std::vector<TriggerIndex> ordered_;
  std::vector<bool> loops_;  ///< By function: whether it can lead to itself within a request.
  std::map<TriggerIndex, InputQueue> queues_;
  std::map<TriggerIndex, std::size_t> firing_requests_;  ///< Those with `runs_firing`.
  std::size_t size_ = 0;
  Time last_position_ = Time::min();
};

}  // namespace sakia::impl
