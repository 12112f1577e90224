#pragma once

#include "actors/requests/admission.hpp"
#include "actors/requests/child_host.hpp"
#include "actors/requests/request_canceller.hpp"
#include "actors/requests/request_starter.hpp"

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>

namespace sakia::impl {

/// Runs child requests in the apps of this node, each as an async call with an idempotency key.
class LocalChildHost final : public ChildHost {
 public:
  /// Hears of each child whose parent waits for it, once it has started.
  using OnStarted = std::function<void(RequestId child, RequestId parent)>;

  LocalChildHost(const ServiceContext& context, const AppTable& apps,
                 const LiveRequestTable& requests, Admission& admission, RequestStarter& starter,
                 RequestQueries& queries, RequestCanceller& canceller, OnStarted on_started)
      : context_{context},
        apps_{apps},
        requests_{requests},
        admission_{admission},
        starter_{starter},
        queries_{queries},
        canceller_{canceller},
        on_started_{std::move(on_started)} {}

  void start(const ChildStart& start, Reply<RequestId> reply) override;
  void find(const ChildStart& start, Reply<RequestId> reply) override;
  void find_caller(RequestId parent, Reply<RequestId> reply) override;
  void result(const std::string& app, RequestId id, bool may_wait,
              Reply<RequestResult> reply) override;
  void cancel(const std::string& app, RequestId id, Reply<Done> reply) override;

  // The two steps of `start`, for an input that comes from another node in between.
  [[nodiscard]] Answer<AdmittedInput> admit(const ChildStart& start) {
    return admission_.admit_child(start);
  }
  void start(AdmittedInput input, std::uint32_t retries, Reply<RequestId> reply);

  /// As `find_caller`, for a node that has asked the request's holder first.
  void answer_for_caller(RequestId parent, Reply<RequestId> reply);

  /// For results that come from other nodes.
  [[nodiscard]] AppStore& scratch() const { return *context_.scratch; }

 private:
  /// Set unless this node is the first to ask about that request. `app` may be empty.
  [[nodiscard]] std::optional<Refusal> misdirection(const std::string& app, RequestId id) const;
  /// Whether it runs, or a retry of it is being stored.
  [[nodiscard]] bool is_active(RequestId id) const;
  Async<RequestId> read_caller(AppStoragePtr storage, RequestId parent);
  void retry_if_failed(RequestId id, std::optional<Duration> timeout,
                       const Reply<RequestId>& reply);

  const ServiceContext& context_;
  const AppTable& apps_;
  const LiveRequestTable& requests_;
  Admission& admission_;
  RequestStarter& starter_;
  RequestQueries& queries_;
  RequestCanceller& canceller_;
  const OnStarted on_started_;
};

}  // namespace sakia::impl
