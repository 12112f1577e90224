#pragma once

#include "actors/requests/admitted_input.hpp"
#include "actors/requests/request_queries.hpp"

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Puts objects into the external buckets of running requests, and recognises repeats.
class RequestPuts {
 public:
  RequestPuts(const ServiceContext& context, const AppTable& apps, const LiveRequestTable& requests,
              RequestQueries& queries)
      : context_{context}, apps_{apps}, requests_{requests}, queries_{queries} {}

  /// As `Service::admit_put` and `Service::put`.
  void admit(RequestId id, std::string_view bucket, std::string idempotency_key,
             std::optional<std::uint64_t> size, Reply<AdmittedInput> reply);
  void put(AdmittedInput input, Reply<Done> reply);

  /// Whether none is admitted and unanswered.
  [[nodiscard]] bool is_idle() const { return admitted_->count == 0; }

 private:
  struct KeyedPut {
    RequestId request;
    std::string key;
    std::string digest;
  };

  /// Throws as `AdmittedInput` does.
  [[nodiscard]] AdmittedInput open(AdmittedInput::Terms terms) const;
  /// For a request that is not in the node.
  [[nodiscard]] Answer<AdmittedInput> admit_late(const RequestSummary& request,
                                                 const CallOptions& options,
                                                 std::optional<std::uint64_t> size) const;
  /// The node has ended the request, so its record says whether it had taken that put.
  void answer_after_end(const AppStoragePtr& storage, const KeyedPut& put,
                        const Reply<Done>& reply);
  Async<Done> read_after_end(AppStoragePtr storage, KeyedPut put);

  const ServiceContext& context_;
  const AppTable& apps_;
  const LiveRequestTable& requests_;
  RequestQueries& queries_;
  /// An app's limits never refuse a put, since the requests that fill them may wait for just this.
  const std::shared_ptr<AdmissionCounter> admitted_ = std::make_shared<AdmissionCounter>();
};

}  // namespace sakia::impl
