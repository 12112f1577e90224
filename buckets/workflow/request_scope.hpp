#pragma once

#include "buckets/checkpoint.hpp"
#include "buckets/collections/transaction_validator.hpp"
#include "buckets/controls.hpp"
#include "buckets/store/store.hpp"
#include "buckets/work.hpp"
#include "buckets/workflow/checkpoint_size.hpp"
#include "buckets/workflow/cross_request_object.hpp"
#include "buckets/workflow/firing_order.hpp"
#include "buckets/workflow/group_order.hpp"
#include "buckets/workflow/group_turns.hpp"
#include "buckets/workflow/record_splitter.hpp"
#include "buckets/workflow/trigger_host.hpp"
#include "core/name_index.hpp"

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Where an engine runs. Only a server takes checkpoints, and has outsiders who can put objects.
enum class Host { embedded, server };

/// For a name in a checkpoint. Throws `Error` if this version of the app lacks it.
std::uint32_t require_name(const NameIndex& index, const char* kind, const std::string& name);

/// What the requests of one engine share.
struct RequestScope {
  enum class Switch { on, paused, deleted };
  using Persisted = std::map<std::pair<BucketIndex, std::string>, ObjectPtr>;
  /// What a source's batch has given up. It is to become a failed request.
  struct SetAside {
    std::string source;
    FunctionIndex function = 0;
    std::vector<ObjectPtr> inputs;
    std::string error;
  };

  RequestScope(std::shared_ptr<const Plan> app, std::shared_ptr<AppStore> app_store, Host host);

  /// These four give the scheduler its orders.
  void run(order::Run run) {
    if (group_order.admit(run) && group_turns.admit(run) && firing_order.admit(run)) {
      start(std::move(run));
    }
  }
  void leave_group_order(RequestId firing) {
    for (order::Run& next : group_order.remove(firing)) run(std::move(next));
  }
  void on_finished(FunctionIndex function) {
    if (auto next = firing_order.finish(function)) start(std::move(*next));
  }
  void cancel(const order::Cancel& cancel) {
    if (validator) validator->cancel(cancel);
    out.orders.emplace_back(cancel);
    group_order.cancel(cancel);
    group_turns.cancel(cancel);
    for (order::Run& next : firing_order.cancel(cancel)) start(std::move(next));
  }

  void set_switches(const Controls& controls);
  [[nodiscard]] bool is_deleted(TriggerIndex trigger) const {
    return switches[trigger] == Switch::deleted;
  }
  /// A copy of `object` with the next ID, as a trigger's objects must rise in ID. It shares the
  /// bytes.
  ObjectPtr renew(const StoredObject& object);
  std::vector<SinkObjects> take_sink_objects();

  const std::shared_ptr<const Plan> plan;
  const std::shared_ptr<AppStore> store;
  const bool is_server;
  const NameIndex functions;
  const NameIndex buckets;
  const NameIndex triggers;
  /// By bucket: whether a put into a running request can lead to an object there.
  std::vector<bool> is_fed_from_outside;
  /// The external buckets that no function sends to. A request from the entry waits for each.
  std::vector<BucketIndex> awaited;
  CheckpointPolicy checkpoint_policy;

  Time now;
  Duration clock_lag{};  ///< How far the system clock is ahead of that, since it was set.
  std::uint64_t last_object = 0;
  TriggerEffects effects;
  std::vector<std::unique_ptr<TriggerHost>> stateless;    ///< By trigger; null for the others.
  std::vector<Switch> switches;                           ///< By trigger.
  std::vector<CrossRequestObject> cross_request_objects;  ///< Just sent. The engine empties it.
  Persisted persisted;  ///< On a server: what goes with the next checkpoints.
  /// By sink: what goes with the next checkpoints, or outside a server with this turn's news.
  std::map<std::uint32_t, std::vector<ObjectPtr>> sink_objects;
  EngineOutbox out;
  std::unique_ptr<TransactionValidator> validator;  ///< Null if the app has no collections.
  /// Outside a server: the `.persist` sends that go with the validator's next edits.
  std::vector<Commit::Send> tied_sends;
  /// Outside a server: the children that start once their parents' writes are stored.
  std::vector<news::Call> tied_calls;
  std::map<FunctionIndex, FunctionHealth> health;
  std::vector<SetAside> set_aside;  ///< The engine empties it.
  FiringOrder firing_order{*plan};
  GroupOrder group_order;
  GroupTurns group_turns{*plan, out.orders, is_server};

 private:
  void start(order::Run run) {
    validator ? validator->run(std::move(run)) : void(out.orders.emplace_back(std::move(run)));
  }
};

}  // namespace sakia::impl
