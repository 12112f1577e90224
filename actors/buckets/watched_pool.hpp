// Notes in the `CrashLog` which requests users' actors are working on.
#pragma once

#include <sakia/bucket_actor.hpp>
#include "core/crash_log.hpp"

#include <caf/policy/work_sharing.hpp>
#include <caf/scheduler/coordinator.hpp>

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// The requests whose objects each of a node's bucket actors holds. If an actor crashes on a
/// message of its own, such as a timer's, those are the suspects. Thread-safe.
class HeldRequests {
 public:
  struct Suspects {
    std::string code = "an actor of a plug-in";
    std::vector<RequestId> requests;  ///< Oldest first.
  };

  void add(caf::actor_id actor, std::string code) {
    const std::lock_guard lock{mutex_};
    actors_[actor].code = std::move(code);
  }
  void remove(caf::actor_id actor) {
    const std::lock_guard lock{mutex_};
    actors_.erase(actor);
  }

  /// The actor holds the object for as long as `owner` lives.
  void give(caf::actor_id actor, RequestId request, std::weak_ptr<const void> owner) {
    const std::lock_guard lock{mutex_};
    Actor& found = actors_[actor];
    found.held.push_back({request, std::move(owner)});
    if (found.held.size() < found.sweep_at) return;
    std::erase_if(found.held, [](const Held& one) { return one.owner.expired(); });
    found.sweep_at = 2 * found.held.size() + CrashLog::most_suspects;
  }

  /// Any other actor is a helper, which may work for any bucket actor.
  Suspects suspects_of(caf::actor_id actor, bool with_requests) {
    const std::lock_guard lock{mutex_};
    Suspects suspects;
    const bool is_helper = !actors_.contains(actor);
    if (!is_helper) suspects.code = actors_.at(actor).code;
    for (auto& [id, each] : actors_) {
      if (with_requests && (is_helper || id == actor)) each.list(suspects.requests);
    }
    return suspects;
  }

 private:
  struct Held {
    RequestId request;
    std::weak_ptr<const void> owner;
  };
  struct Actor {
    void list(std::vector<RequestId>& requests) {
      while (!held.empty() && held.front().owner.expired()) held.pop_front();
      for (const Held& one : held) {
        if (requests.size() == CrashLog::most_suspects) return;
        if (!one.owner.expired()) requests.push_back(one.request);
      }
    }

    std::string code;
    std::deque<Held> held;
    std::size_t sweep_at = 0;
  };

  std::mutex mutex_;
  std::map<caf::actor_id, Actor> actors_;
};

/// CAF's `sharing` policy, with each turn of an actor as a `PluginCall`. The pool must give an
/// actor one message in each turn.
class WatchedSharing : public caf::policy::work_sharing {
 public:
  // CAF makes one of the first for the pool, and one of the second for each thread.
  struct coordinator_data : work_sharing::coordinator_data {
    using work_sharing::coordinator_data::coordinator_data;
    HeldRequests held;
  };
  struct worker_data {
    explicit worker_data(caf::scheduler::abstract_coordinator* /*pool*/) {}
    worker_data(const worker_data& /*first*/) {}
    std::optional<PluginCall> call;
  };

  template <class Worker>
  void before_resume(Worker* worker, caf::resumable* job) {
    auto* actor = dynamic_cast<caf::scheduled_actor*>(job);
    if (actor == nullptr) return;
    const std::optional<RequestId> request = request_in(actor->peek_at_next_mailbox_element());
    auto suspects = worker->parent()->data().held.suspects_of(actor->id(), !request);
    if (request) suspects.requests = {*request};
    using enum PluginCall::Remedy;
    worker->data().call.emplace(
        PluginCall::About{site_of(suspects.code), suspects.code,
                          request ? "on this request" : "while it held an object of this request",
                          request ? fail_request : fail_oldest, suspects.requests});
  }

  template <class Worker>
  void after_resume(Worker* worker, caf::resumable* /*job*/) {
    worker->data().call.reset();
  }

 private:
  static std::optional<RequestId> request_in(caf::mailbox_element* message) {
    if (message == nullptr) return std::nullopt;
    const caf::type_erased_tuple& content = message->content();
    if (content.match_elements<HeldObject>()) {
      return parse_request_id(content.get_as<HeldObject>(0).request_id());
    }
    if (!content.match_elements<RequestClosed>()) return std::nullopt;
    return parse_request_id(content.get_as<RequestClosed>(0).request_id);
  }
};

/// Null unless that system's pool is watched.
inline HeldRequests* held_requests_of(caf::actor_system& system) {
  auto* pool = dynamic_cast<caf::scheduler::coordinator<WatchedSharing>*>(&system.scheduler());
  return pool == nullptr ? nullptr : &pool->data().held;
}

}  // namespace sakia::impl
