#pragma once

#include "net/http/responder.hpp"
#include "server/api/reporter.hpp"
#include "server/gateway/cluster_queries.hpp"
#include "server/gateway/gateway_call.hpp"

#include <list>
#include <memory>

namespace sakia::impl {

/// Puts a query's questions to the nodes, all at once, and has the reporter conclude it.
class ScatterGather final : public GatewayCall {
 public:
  ScatterGather(NodeCaller& nodes, Reporter& reporter, std::unique_ptr<ClusterQuery> cluster_query,
                Responder responder);
  ~ScatterGather() override;

  void tick(Duration now, const ClusterView* changed) override;
  [[nodiscard]] bool is_finished() const override { return !responder_.is_awaited(); }

 private:
  class Question;
  struct Shared;

  void ask();
  void conclude_if_answered();

  NodeCaller& nodes_;
  Reporter& reporter_;
  const ClusterQuery::Pace pace_;
  const std::shared_ptr<Shared> shared_;  ///< With the reporter's thread.
  const Responder responder_;
  const Duration begun_at_;
  Duration asked_at_{};
  Duration concluded_at_{};
  std::list<Question> questions_;
  bool is_asking_ = false;
};

}  // namespace sakia::impl
