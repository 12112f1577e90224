#pragma once

#include "actors/app_handle.hpp"
#include "actors/remote/object_directory.hpp"
#include "actors/remote/peer_outbox.hpp"
#include "actors/remote/scheduler_link.hpp"
#include "actors/remote/span_outbox.hpp"
#include "actors/remote/worker_load_table.hpp"
#include "core/plan_collections.hpp"

#include <map>
#include <optional>
#include <string>

namespace sakia::impl {

/// A function's look-up, for the version's engine on this node.
struct EngineQuery {
  RequestId request;
  message::Question question;
  /// Gets null if there is no such object. It is never called if the engine is lost.
  std::function<void(ObjectPtr)> done;
};

/// What the router's parts share of one version on this node.
struct VersionContext {
  VersionContext(PeerOutbox& to, AppHandle loaded);

  /// Has the next turn visit this version. `send` and `lose` do so too.
  void activate() { outbox.active_versions.insert(app.id); }

  /// The spans for that node go first. Returns those of its objects that travel as locators.
  std::vector<ObjectPtr> send(NodeId to, Message message);
  void send_spans(NodeId to);

  /// Whether it sends objects that take room of `StoreBudget::overflow`.
  [[nodiscard]] bool must_overflow(const Commit& commit) const;
  /// Gives the same commit in a later turn, with those moved to PostgreSQL.
  void overflow(Commit commit, std::function<void(Commit)> done);

  /// The engine needs objects that cannot be had, and must start again from its last commit batch.
  void lose(const FetchFailure& failure, const std::vector<RequestId>& requests);

  /// How many of the version's attempts this node runs at once.
  [[nodiscard]] std::size_t executors() const {
    const std::size_t usual = outbox.options.executors;
    return usual == 0 ? 0 : app.plan->spec.service.max_executors.value_or(usual);
  }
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
  std::map<NodeId, SpanOutbox> spans;
  SchedulerLink scheduler;
  std::vector<EngineQuery> queries;  ///< For the router's owner to ask.
  std::optional<Loss> loss;
  bool needs_placing = false;  ///< The `Forwarder` should look again at what waits.

 private:
  std::map<FunctionIndex, Footprint> footprints_;
};

/// What a failure to fetch their objects means for those requests.
VersionContext::Loss loss_of(const FetchFailure& failure, const std::vector<RequestId>& requests);

/// What a look-up has found, or else an error.
using LookUpHandler = std::function<void(ObjectPtr found, std::string error)>;

}  // namespace sakia::impl
