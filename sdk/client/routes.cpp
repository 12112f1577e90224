#include "sdk/client/routes.hpp"

#include "core/ids.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/token_text.hpp"
#include "sdk/client/app_files.hpp"
#include "sdk/client/upload.hpp"

#include <map>
#include <utility>

namespace sakia::impl::remote {
namespace {

std::string idempotency_key(const std::string& given) {
  if (given.empty()) return to_string(RequestId{random_origin(), random_origin()});
  if (fits_header(given) && given.front() != ' ' && given.back() != ' ') return given;
  throw UsageError{"the idempotency key " + quote(given) +
                   " is not printable ASCII, or starts or ends blank"};
}

}  // namespace

Json deploy(Connection& connection, const std::filesystem::path& app, const Rollout& rollout) {
  const AppFiles found = read_app_files(app);
  Upload upload{found.files};
  return connection.ask({.method = "PUT",
                         .target = rollout.on({"apps", found.name}),
                         .upload = &upload,
                         .hold = limits::compile_time + limits::initialiser_time});
}

Json post(Connection& connection, Target target, Upload& upload, const CallOptions& options) {
  target.with("entry", options.entry).with("timeout", options.timeout);
  std::map<std::string_view, std::string_view> last_of_each;
  for (const auto& [name, value] : options.params) last_of_each[name] = value;
  for (const auto& [name, value] : last_of_each) target.with_param(name, value);
  return connection.ask(
      {.method = "POST",
       .target = std::move(target),
       .headers = {"Idempotency-Key: " + idempotency_key(options.idempotency_key)},
       .upload = &upload});
}

std::string submit(Connection& connection, const std::string& app, Upload& upload,
                   const CallOptions& options) {
  return post(connection, async_call(app), upload, options)["id"].text();
}

Json cancel(Connection& connection, const std::string& request) {
  return connection.ask({.method = "DELETE", .target = {"requests", request}});
}

Exchange result_exchange(const std::string& request, Duration hold, BodySink& sink) {
  return {.method = "GET",
          .target = Target{"requests", request, "result"}.with("wait", hold),
          .sink = &sink,
          .hold = hold};
}

std::optional<Outcome> outcome_in(const Response& response) {
  using enum Outcome::State;
  const std::string state = response.json["state"].text();
  if (response.status / 100 != 2 && (state == "failed" || state == "cancelled")) {
    const auto end = response.status == 504 ? timed_out : state == "failed" ? failed : cancelled;
    return Outcome{.state = end, .error = response.json["detail"].text()};
  }
  response.checked();
  return response.status == 200 ? std::optional{Outcome{}} : std::nullopt;
}

}  // namespace sakia::impl::remote
