#pragma once

#include "actors/requests/admission.hpp"
#include "actors/requests/request_recorder.hpp"
#include "actors/requests/request_starter.hpp"

#include <functional>
#include <string>

namespace sakia::impl {

/// A coordinator's side of the calls that other nodes serve for it. Theirs is `EndpointCalls`.
class CallDelegation {
 public:
  CallDelegation(const ServiceContext& context, Admission& admission, RequestStarter& starter,
                 RequestRecorder& recorder)
      : context_{context}, admission_{admission}, starter_{starter}, recorder_{recorder} {}

  /// Fills in what the app's catalog tells and hears of those calls.
  void connect(const ServedAppPtr& app, CollectionCatalog& catalog);

 private:
  /// The version whose calls other nodes may serve now, or 0.
  [[nodiscard]] std::uint64_t delegable_version(const std::weak_ptr<ServedApp>& served) const;
  /// Stores an async call that one of those calls has made.
  void start(const std::string& app, const RemoteAsyncCall& call,
             const std::function<void(std::string)>& done);

  const ServiceContext& context_;
  Admission& admission_;
  RequestStarter& starter_;
  RequestRecorder& recorder_;
};

}  // namespace sakia::impl
