#pragma once

#include "actors/apps/records.hpp"
#include "actors/apps/refusal.hpp"
#include "actors/coordinator/recorder.hpp"

#include <string>

namespace sakia::impl {

/// Where child requests run: on this node, or on their app's coordinator. Every call may be
/// repeated. A refusal of the kind `moved` means that another host has the app.
class ChildHost {
 public:
  /// Answers once the child is stored. If its call has been retried, so is a child that has failed.
  virtual void start(const ChildStart& start, Reply<RequestId> reply) = 0;
  /// The child of that call, or `not_found`. It starts nothing.
  virtual void find(const ChildStart& start, Reply<RequestId> reply) = 0;
  /// That request's ID if it may still repeat its calls, by going on or by a retry. Otherwise
  /// `not_found`, and then for good.
  virtual void find_caller(RequestId parent, Reply<RequestId> reply) = 0;
  /// Answers when the request has ended, or with its state `running` after a while. Without
  /// `may_wait`, that is at once. `app` is empty if it is not known.
  virtual void result(const std::string& app, RequestId id, bool may_wait,
                      Reply<RequestResult> reply) = 0;
  virtual void cancel(const std::string& app, RequestId id, Reply<Done> reply) = 0;

 protected:
  ~ChildHost() = default;
};

}  // namespace sakia::impl
