#pragma once

#include "net/http/responder.hpp"
#include "server/edge/edge_context.hpp"
#include "server/edge/heads.hpp"
#include "server/edge/open_visits.hpp"

#include <memory>
#include <unordered_map>

namespace sakia::impl {

class EdgeRequest;

/// Serves apps' routes and origins to the public. See docs/edge.md. It lives on its servers' loop,
/// and must outlive them.
class Edge {
 public:
  /// `service` and `visits` must outlive it. Throws `UsageError` for wrong settings.
  Edge(Loop& loop, Service& service, EdgeSettings settings, OpenVisits& visits);
  Edge(const Edge&) = delete;
  ~Edge();

  /// As in `HttpHandler`.
  static HttpResponse explain(const std::exception& error);
  /// For a request whose app is known. It is answered 421 if that is not served here now.
  void serve(const Arrival& arrival, const std::string& app, const Responder& responder);

  void stop() { is_stopping_ = true; }
  [[nodiscard]] bool has_stopped() const { return is_stopping_ && requests_.empty(); }

 private:
  void end(const EdgeRequest& request);

  EdgeContext context_;
  std::unordered_map<const EdgeRequest*, std::shared_ptr<EdgeRequest>> requests_;
  OpenVisits& visits_;
  std::unordered_map<std::string, OpenVisits::Count*> open_by_app_;
  bool is_stopping_ = false;
};

}  // namespace sakia::impl
