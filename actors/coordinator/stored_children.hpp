#pragma once

#include "actors/coordinator/calls.hpp"
#include "actors/coordinator/child_handover.hpp"

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

namespace sakia::impl {

/// On a server: gives the `Recorder` the child calls of each checkpoint once that is stored, and
/// says when their parent has ended. Until then a request could still go back, and give its calls
/// other numbers. It has no clock or thread.
class StoredChildren {
 public:
  /// As for `CheckpointCoordinator`. Without a `recorder`, no checkpoint may have a call.
  StoredChildren(Recorder* recorder, std::function<void(CoordinatorCall)> post)
      : recorder_{recorder}, post_{std::move(post)} {}

  void load(AppId app, std::string name, std::shared_ptr<AppStore> store);
  void unload(AppId app) { apps_.erase(app); }

  /// A request starts, or goes on, from that checkpoint.
  void on_start(AppId app, const CheckpointPtr& checkpoint, Time now);
  /// A request has ended outside any commit batch.
  void on_end(RequestId request);
  /// An engine's commit batch goes to the store. The result, if any, is to run once it is there,
  /// even if the version has gone by then.
  std::function<void()> on_storing(AppId app, OwnerId owner, const Changes& changes);
  void on_stored(AppId app, OwnerId owner);

 private:
  struct App {
    std::string name;
    std::shared_ptr<AppStore> store;
    std::map<OwnerId, std::vector<RequestId>> storing{};  ///< The parents in each engine's batch.
  };
  /// A running request that has had a call in a checkpoint.
  struct Caller {
    ChildHandover handover;
    CheckpointPtr storing;
  };

  [[nodiscard]] ChildCaller caller_in(AppId app, bool is_resumed) const;
  /// Returns whether the recorder has heard of any of its calls.
  bool forget(RequestId request);

  Recorder* recorder_;
  std::function<void(CoordinatorCall)> post_;
  std::map<AppId, App> apps_;
  std::unordered_map<RequestId, Caller, RequestIdHash> callers_;
};

}  // namespace sakia::impl
