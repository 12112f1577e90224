#pragma once

#include "actors/apps/app_table.hpp"
#include "actors/requests/admitted_input.hpp"

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Admits and starts the calls that this node serves, through a `LocalEndpoint`, for apps that
/// another node coordinates. They are in no table here.
class EndpointCalls {
 public:
  EndpointCalls(const ServiceContext& context, const AppTable& apps)
      : context_{context}, apps_{apps} {}

  /// Null if the app's calls simply go to its coordinator.
  [[nodiscard]] std::shared_ptr<const RoutingTable> routing_table(std::string_view app) const;
  [[nodiscard]] Answer<RouteBinding> bind(std::string_view app);
  /// Sets the call's version and permit, or returns a refusal.
  std::optional<Refusal> admit(std::string_view app, AdmittedInput::Terms& call);
  /// As `Service::call`.
  std::optional<RequestId> call(AdmittedInput input, Reply<RequestResult> reply);

  /// Whether a request at the edge may yet call a function.
  [[nodiscard]] bool has_edge_requests() const { return edge_requests_->count() > 0; }

 private:
  const ServiceContext& context_;
  const AppTable& apps_;
  std::map<std::string, std::shared_ptr<AdmissionCounter>> admitted_;  ///< By app.
  const std::shared_ptr<OpenEdgeRequests> edge_requests_ = std::make_shared<OpenEdgeRequests>();
};

}  // namespace sakia::impl
