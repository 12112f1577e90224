#pragma once

#include "actors/requests/admitted_input.hpp"
#include "actors/requests/endpoint_calls.hpp"
#include "actors/requests/live_request_table.hpp"

#include <optional>
#include <string_view>

namespace sakia::impl {

/// Decides whether a call is let in, before its body is read, and picks its version.
class Admission {
 public:
  Admission(const ServiceContext& context, const AppTable& apps, const LiveRequestTable& requests,
            EndpointCalls& endpoints)
      : context_{context}, apps_{apps}, requests_{requests}, endpoints_{endpoints} {}

  /// As `Service::admit` and `Service::binding`.
  [[nodiscard]] Answer<AdmittedInput> admit(std::string_view name, CallOptions options,
                                            std::optional<std::uint64_t> size);
  /// For a child request. It may pass the limits that hold other calls back, since the requests
  /// that fill those may be waiting for it.
  [[nodiscard]] Answer<AdmittedInput> admit_child(const ChildStart& start);
  [[nodiscard]] Answer<RouteBinding> bind(std::string_view name);

 private:
  /// Sets the call's version and permit, or returns a refusal.
  std::optional<Refusal> admit_to(ServedApp& app, AdmittedInput::Terms& call) const;
  [[nodiscard]] std::optional<Refusal> overload(const ServedApp& app, bool is_durable) const;
  [[nodiscard]] std::optional<Refusal> child_overload(const ServedApp& app) const;

  const ServiceContext& context_;
  const AppTable& apps_;
  const LiveRequestTable& requests_;
  EndpointCalls& endpoints_;
};

/// A child's idempotency key. No header can carry it, so no caller's is the same.
std::string key_of_child(const ChildStart& start);

/// Throws `Refused` if the plan has none of that name.
BucketIndex bucket_named(const Plan& plan, std::string_view name);

}  // namespace sakia::impl
