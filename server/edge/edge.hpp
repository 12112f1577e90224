#pragma once

#include "actors/service/service.hpp"
#include "net/async/thread_pool.hpp"
#include "net/http/responder.hpp"
#include "server/edge/heads.hpp"
#include "server/edge/origins.hpp"

#include <memory>
#include <unordered_map>

namespace sakia::impl {

class EdgeRequest;

/// Serves apps' routes and origins to the public. See docs/edge.md. It lives on its servers' loop,
/// and must outlive them.
class Edge final : public HttpHandler {
 public:
  /// `service` must outlive it. Throws `UsageError` for wrong settings.
  Edge(Loop& loop, Service& service, EdgeSettings settings);
  Edge(const Edge&) = delete;
  ~Edge();

  void on_request(const HttpRequest& request, const Responder& responder) override;
  HttpResponse explain(const std::exception& error) override;
  /// For a request whose app is known. It is answered 421 if that is not served here now.
  void serve(const Arrival& arrival, const std::string& app, const Responder& responder);

  void stop() { is_stopping_ = true; }
  [[nodiscard]] bool has_stopped() const { return is_stopping_ && edge_requests_.empty(); }

 private:
  friend class EdgeRequest;

  using Step = void (EdgeRequest::*)(Answer<RequestResult>);
  /// Calls `step`, on this thread and later, unless the edge request is over by then. Any thread
  /// may call the result.
  Reply<RequestResult> reply_for(const EdgeRequest& edge_request, Step step);
  void end(const EdgeRequest& edge_request);

  Service& service_;
  const EdgeSettings settings_;
  const std::shared_ptr<Inbox> inbox_;
  HttpClient client_;
  Origins origins_;
  ThreadPool decoders_{1};
  /// Each replay that runs holds a copy of its app's.
  std::unordered_map<std::string, std::shared_ptr<const void>> replays_by_app_;
  std::unordered_map<std::uint64_t, std::shared_ptr<EdgeRequest>> edge_requests_;
  std::uint64_t edge_request_count_ = 0;
  std::unordered_map<std::string, std::uint32_t> open_by_app_;
  bool is_stopping_ = false;
};

/// What the public are told of a refusal.
int public_status(const Refusal& refusal);

}  // namespace sakia::impl
