#pragma once

#include "actors/requests/live_request_table.hpp"

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace sakia::impl {

/// Answers questions about one request: from memory if it can, and else from the store.
class RequestQueries {
 public:
  RequestQueries(const ServiceContext& context, const AppTable& apps, LiveRequestTable& requests)
      : context_{context}, apps_{apps}, requests_{requests} {}

  /// These two answer when the request has ended, or else after `wait`, which may be zero.
  void describe(RequestId id, Duration wait, Reply<RequestDetails> reply);
  void result(RequestId id, Duration wait, Reply<RequestResult> reply);

  /// Why a request that runs by the store is not in the node. Empty if it is only about to start.
  [[nodiscard]] std::string why_waiting(const RequestHead& head) const;

 private:
  Async<RequestDetails> read_details(AppStoragePtr storage, RequestId id);
  Async<RequestResult> read_result(AppStoragePtr storage, RequestId id);
  /// Throws `Refused` if it has expired, or its app has gone.
  [[nodiscard]] RequestSummary visible(const RequestHead& head) const;
  [[nodiscard]] RequestDetails details_of(RequestSummary summary, Params params,
                                          Timeline timeline) const;
  /// For a request that runs by the store and not by memory: has `again` called a little later with
  /// what is left of `wait`. Returns false if nothing is left.
  bool ask_later(Duration wait, std::function<void(Duration)> again) const;
  /// The same for a wait without an end. All who wait for one request share the reads.
  void await_stored_end(RequestId id, const Reply<RequestResult>& reply);
  void look_again(RequestId id, Duration pause);

  const ServiceContext& context_;
  const AppTable& apps_;
  LiveRequestTable& requests_;
  std::map<RequestId, std::vector<Reply<RequestResult>>> awaiting_store_;
};

}  // namespace sakia::impl
