#pragma once

#include "actors/partitions/slot_exchange.hpp"
#include "actors/requests/admitted_input.hpp"

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace sakia::impl {

/// Leads each call of an app with `groups` to the shard that may give it its place in line: its
/// slot's holder, or else the home. It does so once the body is whole, since that may name the
/// groups. Within a node the call is handed over. For another node it is refused as `moved`.
///
/// It also hands a further shard's calls of a function with `max_concurrency` to the first, and
/// the delayed puts of an app with a trigger that keeps the order of requests.
class GroupRouter {
 public:
  using OnRunning = std::function<void(RequestId)>;
  /// Starts a call here, as `Service::call`.
  using Start = std::function<std::optional<RequestId>(AdmittedInput, Reply<RequestResult>)>;

  /// `first` is that of the node's first shard, or null. All must be made before the first call.
  GroupRouter(const ServiceContext& context, const AppTable& apps, SlotExchange& slots,
              GroupRouter* first, Start start);

  /// Otherwise the call simply starts where it is.
  static bool may_lead(AdmittedInput& input);
  /// As `Service::call`.
  std::optional<RequestId> call(AdmittedInput input, Reply<RequestResult> reply,
                                OnRunning on_running);
  /// At the home: calls `start` once the call may have its place there.
  void take_here(AdmittedInput input, std::function<void(AdmittedInput)> start);
  /// Starts the calls that have waited for slots which are closed now.
  void on_closed(const ServedAppPtr& app);

  /// For a request that goes on from a checkpoint. Null if it needs none.
  static std::shared_ptr<SlotUse> use_slots(const ServedVersion& version,
                                            const Checkpoint& checkpoint);

 private:
  struct Call {
    AdmittedInput input;
    Reply<RequestResult> reply;
    OnRunning on_running;
    SlotSet slots;
    bool has_left_origin = false;
    bool has_tried_holder = false;
  };
  using CallPtr = std::shared_ptr<Call>;
  struct Waiting {
    SlotSet slots;
    std::function<void()> start;
  };

  std::optional<RequestId> lead(const CallPtr& call);
  /// Where the call goes next, as this shard knows it.
  static SlotHolder next_stop(const ServedApp& app, Call& call);
  void hand_over(const CallPtr& call, std::uint32_t shard);
  /// On the shard that a call has been handed to.
  void receive(const CallPtr& call, AppNumber number, std::uint64_t version);
  /// Marks the slots as used, and returns whether the call may start at once.
  bool reserve(AdmittedInput& input, const SlotSet& slots);
  void wait(const ServedAppPtr& app, const SlotSet& slots, std::function<void()> start);
  /// Lets calls that wait be refused if their app goes.
  void watch(const ServedAppPtr& app);

  const ServiceContext& context_;
  const AppTable& apps_;
  SlotExchange& slots_;
  const std::shared_ptr<std::vector<GroupRouter*>> shards_;
  const std::uint32_t shard_ = static_cast<std::uint32_t>(shards_->size());
  const Start start_;
  std::map<const ServedApp*, std::deque<Waiting>> waiting_;
};

}  // namespace sakia::impl
