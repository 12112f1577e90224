// The API's JSON, as openapi.json describes it.
#pragma once

#include "actors/apps/records.hpp"
#include "actors/apps/refusal.hpp"
#include "actors/apps/secret_table.hpp"
#include "net/http/http_message.hpp"
#include "server/api/node_report.hpp"
#include "server/log/log_ring.hpp"

#include <string_view>
#include <vector>

namespace sakia::impl {

/// With that Content-Type, which browsers are told to believe.
HttpResponse typed_response(int status, std::string_view type, std::string body = {});

HttpResponse problem(int status, std::string_view detail);
HttpResponse problem(const Refusal& refusal);
/// 503, for a call that may have taken effect.
HttpResponse problem_in_doubt(std::string_view detail);
/// For a request that has ended badly.
HttpResponse problem(const RequestResult& result);

/// 202, for a request that is stored.
HttpResponse accepted(RequestId request);

// `lag` is `Service::clock_lag`.
HttpResponse to_response(const AppSummary& app, Duration lag);
HttpResponse to_response(const std::vector<AppSummary>& apps, Duration lag);
HttpResponse to_response(const AppDetails& app, Duration lag);
HttpResponse to_response(const TriggerSummary& trigger);
HttpResponse to_response(const std::vector<TriggerSummary>& triggers);
HttpResponse to_response(const RequestSummary& request, Duration lag);
HttpResponse to_response(const RequestPage& page, Duration lag);
HttpResponse to_response(const RequestDetails& request, Duration lag);
/// `key` may be null.
HttpResponse to_response(const std::vector<SecretName>& secrets, const SecretKey* key);
HttpResponse to_response(const LogPage& page);
HttpResponse to_response(const NodeReport& report);

std::string_view to_string(RequestState state);

// These throw `UsageError`.
/// Reads `{"paused": true}`.
bool parse_pause(std::string_view body);
RequestState parse_state(std::string_view text);
const char* name_of_state(RequestState state);

}  // namespace sakia::impl
