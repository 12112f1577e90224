#pragma once

#include "actors/app_handle.hpp"
#include "actors/remote/object_directory.hpp"
#include "actors/remote/peer_outbox.hpp"
#include "actors/remote/worker_load_table.hpp"
#include "buckets/workflow/workflow_engine.hpp"
#include "core/plan_collections.hpp"

#include <optional>
#include <string>

namespace sakia::impl {

/// What the router's parts share of one version on this node.
struct VersionContext {
  VersionContext(PeerOutbox& to, AppHandle loaded);

  /// Returns those of its objects that travel as locators.
  std::vector<ObjectPtr> send(NodeId to, Message message);

  /// Whether it sends objects that take room of `StoreBudget::overflow`.
  [[nodiscard]] bool must_overflow(const Commit& commit) const;
  /// Gives the same commit in a later turn, with those moved to Redis.
  void overflow(Commit commit, std::function<void(Commit)> done);

  /// What the engine, which must be there, has for a function's look-up. Null for nothing.
  [[nodiscard]] ObjectPtr find(RequestId request, const message::Question& question) const;
  /// The engine needs objects that cannot be had, and must start again from its last commit batch.
  void lose(const FetchFailure& failure, const std::vector<RequestId>& requests);

  /// Of a request that starts with that function.
  const Footprint& footprint(FunctionIndex entry);

  struct Loss {
    std::string cause;
    std::vector<News> culprits{};
  };

  PeerOutbox& outbox;
  const AppHandle app;
  bool has_bucket_actors = false;
  /// Its requests must all be in the coordinator's engine, which a bucket actor or the order of
  /// requests or firings spans.
  bool has_one_owner = false;
  VersionId id{};  ///< Once it is installed, or opened.

  ObjectDirectory object_directory;
  WorkerLoadTable load_table{outbox};
  std::vector<NodeId> addressees;  ///< In this turn.
  WorkflowEngine* engine = nullptr;
  std::vector<Event> events;  ///< For the engine, after the next dispatch.
  std::optional<Loss> loss;
  bool needs_dispatch = false;

 private:
  std::map<FunctionIndex, Footprint> footprints_;
};

/// What a failure to fetch their objects means for those requests.
VersionContext::Loss loss_of(const FetchFailure& failure, const std::vector<RequestId>& requests);

/// What a look-up has found, or else an error.
using LookUpHandler = std::function<void(ObjectPtr found, std::string error)>;

}  // namespace sakia::impl
