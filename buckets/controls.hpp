// What outsiders do to a running app.
#pragma once

#include "buckets/store/object.hpp"
#include "core/ids.hpp"
#include "core/plan.hpp"

#include <set>
#include <string>
#include <vector>

namespace sakia::impl {

/// Triggers go by `TriggerPlan::name`; names that a version lacks have no effect.
struct Controls {
  bool is_paused = false;                  ///< No function starts.
  std::set<std::string> paused_triggers;   ///< They fire, and the invocations wait.
  std::set<std::string> deleted_triggers;  ///< They hear no more. An open batch or window fires.
  bool is_standby = false;  ///< The version takes no traffic, so it keeps no executor warm.
};

/// Objects for an external bucket of a running request.
struct Put {
  RequestId request;
  BucketIndex bucket = 0;
  std::vector<ObjectPtr> objects;
  std::string idempotency_key;  ///< If it has one that the request has seen, it changes nothing.
};

/// An async call that a route has made on another node than its app's coordinator.
struct RemoteAsyncCall {
  std::string entry;
  Params params;
  std::string idempotency_key;
  std::string input;
};

enum class PutResult {
  taken,      ///< And stored with the request's checkpoint.
  ended,      ///< The request is not running.
  full,       ///< The request has taken `limits::keyed_puts` with keys.
  try_again,  ///< The app's actors started again before it was taken.
};

}  // namespace sakia::impl
