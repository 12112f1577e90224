// The calls to a server that the library and the command both make.
#pragma once

#include <sakia/app.hpp>
#include "buckets/outcome.hpp"
#include "sdk/client/connection.hpp"

#include <filesystem>
#include <optional>
#include <string>

namespace sakia::impl::remote {

/// How long one HTTP call waits for something to end.
inline constexpr Duration poll_time = std::chrono::seconds{20};

/// How a version takes traffic, as a user has written it. The server checks it, and has defaults.
struct Rollout {
  [[nodiscard]] Target on(Target target) const {
    return target.with("percent", percent).with("watch", watch);
  }

  std::string percent;
  std::string watch;
};

/// Returns the app's description once it takes traffic.
Json deploy(Connection& connection, const std::filesystem::path& app, const Rollout& rollout = {});

/// Posts objects, with the entry, parameters and timeout of `options`, and with its idempotency key
/// or else a new one.
Json post(Connection& connection, Target target, Upload& upload, const CallOptions& options);

/// Where a post starts a durable request, and is answered with its ID.
inline Target async_call(const std::string& app) {
  return Target{"apps", app, "call"}.with("async", "true");
}

/// Starts a durable request, and returns its ID.
std::string submit(Connection& connection, const std::string& app, Upload& upload,
                   const CallOptions& options);

/// Returns the request's description once it has ended.
Json cancel(Connection& connection, const std::string& request);

/// Asks for a request's result, which goes to `sink`, and waits up to `hold` for it.
Exchange result_exchange(const std::string& request, Duration hold, BodySink& sink);

/// How the response to that says the request has ended, without its replies; none while it runs.
/// Throws as `Response::checked` if it does not say.
std::optional<Outcome> outcome_in(const Response& response);

}  // namespace sakia::impl::remote
