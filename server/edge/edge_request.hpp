#pragma once

#include "net/http/responder.hpp"
#include "server/edge/edge_context.hpp"
#include "server/edge/heads.hpp"
#include "server/edge/origin_call.hpp"

namespace sakia::impl {

/// One request at the edge, from its head to the end of its response. It may go through a route's
/// function, the origin, and the route's `on_response`. Each function is a request of its own, so
/// no executor waits for an origin. Only the edge's thread may use it.
class EdgeRequest : public std::enable_shared_from_this<EdgeRequest> {
 public:
  /// With no `route`, it goes straight to the origin. `on_end` is called once, and may destroy it.
  EdgeRequest(EdgeContext& edge, std::string app, RouteBinding binding,
              const RouteMap::Route* route, Responder responder,
              std::function<void(const EdgeRequest&)> on_end);

  /// `check` is empty unless its version is watched.
  void begin(const Arrival& arrival, RolloutCheck check);

  [[nodiscard]] const std::string& app() const { return app_; }

 private:
  class Reader;
  using Step = void (EdgeRequest::*)(Answer<RequestResult>);

  /// A reply that any thread may call. It runs `step` on the edge's, unless the request has ended.
  Reply<RequestResult> reply_to(Step step);

  /// Ends the edge request with an error if `step` throws.
  template <class Action>
  void guarded(Action step);
  void watch_visitor();
  /// These three throw `Refused`.
  AdmittedInput admit(const std::string& entry, std::optional<std::uint64_t> size);
  void add_heads(AdmittedInput& inputs) const;
  void call(AdmittedInput inputs);
  void on_result(Answer<RequestResult> answer);
  /// For the function that runs next, or has just ended.
  [[nodiscard]] FailureAttribution attribution() const;
  /// Lets the version before try the inputs on which that function has failed, if that is harmless.
  void replay();
  /// Starts the next of the verdict's requests, or else carries out the rest of it.
  void go_on();
  void on_started(Answer<RequestResult> answer);
  void pass_on(Verdict verdict);
  void ask_origin(ProxiedRequest request);
  void on_origin_response(HttpResponse response);
  void decode(HttpResponse response);
  void on_decoded(Answer<RequestResult> answer);
  void show_response(HttpResponse response);
  void on_origin_over(Answer<RequestResult> /*unused*/) { end_if_over(); }

  void send(HttpResponse response);
  /// Logs the cause, if there is one.
  void fail(int status, const std::string& cause);
  void end_if_over();
  void end();

  EdgeContext& edge_;
  std::function<void(const EdgeRequest&)> on_end_;  ///< Empty once it has ended.
  const std::string app_;
  RouteBinding binding_;
  const RouteMap::Route* const route_;
  const Responder responder_;

  std::string site_;
  std::string head_;  ///< Packed.
  Params params_;
  RolloutCheck check_;
  Params old_params_;  ///< By `check_.old_route`.
  bool is_head_request_ = false;
  bool is_repeatable_ = false;
  ObjectPtr body_;                  ///< If the origin or a replay may need it.
  std::optional<RequestId> last_;   ///< The request of its last function.
  bool is_running_ = false;         ///< That request.
  bool has_run_ = false;            ///< Something that a repeat would do again.
  std::optional<Verdict> verdict_;  ///< While its requests are being stored.
  std::size_t started_ = 0;
  std::shared_ptr<OriginCall> origin_;
  std::optional<HttpResponse> held_;        ///< The origin's, while `on_response` runs.
  std::shared_ptr<HttpResponse> decoding_;  ///< The origin's, while another thread has it.
  bool is_answered_ = false;
};

}  // namespace sakia::impl
