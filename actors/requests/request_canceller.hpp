#pragma once

#include "actors/requests/request_queries.hpp"

#include <functional>

namespace sakia::impl {

/// Cancels requests, and deletes the late objects of those that are kept for them.
class RequestCanceller {
 public:
  /// Cancels a stored request, if it waits for code that cannot be loaded.
  using CancelWaiting = std::function<Async<Done>(AppStoragePtr, RequestId)>;

  RequestCanceller(const ServiceContext& context, const AppTable& apps, LiveRequestTable& requests,
                   RequestQueries& queries, CancelWaiting cancel_waiting)
      : context_{context},
        apps_{apps},
        requests_{requests},
        queries_{queries},
        cancel_waiting_{std::move(cancel_waiting)} {}

  /// As `Service::cancel`.
  void cancel(RequestId id, Reply<RequestSummary> reply);

 private:
  /// Replies with how the request stands, once all has been done to end it.
  void report(RequestId id, const Reply<RequestSummary>& reply);
  void delete_late_objects(RequestId id, const Reply<RequestSummary>& reply);
  Async<RequestSummary> store_deletion(AppStoragePtr storage, RequestId id);

  const ServiceContext& context_;
  const AppTable& apps_;
  LiveRequestTable& requests_;
  RequestQueries& queries_;
  const CancelWaiting cancel_waiting_;
};

}  // namespace sakia::impl
