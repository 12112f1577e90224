#include "cli/console.hpp"
#include "cli/early_exit.hpp"
#include "cli/progress.hpp"
#include "cli/remote/commands.hpp"
#include "cli/remote/events.hpp"
#include "cli/remote/request_text.hpp"
#include "core/clock.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "sdk/client/routes.hpp"
#include "sdk/client/upload.hpp"

#include <algorithm>
#include <future>
#include <optional>

namespace sakia::impl::remote {
namespace {

/// Prints a result as it arrives. One that starts again, which it does with the same bytes, goes on
/// from where it broke off.
class Output final : public BodySink {
 public:
  void restart() override { position_ = 0; }

  void take(std::string_view bytes) override {
    const std::size_t old = std::min(bytes.size(), printed_ - position_);
    console().print(bytes.substr(old));
    position_ += bytes.size();
    printed_ = std::max(printed_, position_);
  }

 private:
  std::uint64_t position_ = 0;
  std::uint64_t printed_ = 0;
};

void print_result(CommandContext& command, const std::string& id, std::optional<Duration> limit) {
  if (command.given.flag("--follow")) follow_events(command, id);
  Connection aside = command.connection.impatient();
  const Progress progress{[&] {
    try {
      return progress_of(aside.ask({.method = "GET", .target = {"requests", id}}));
    } catch (const Error&) {
      return one_line(id) + ": waiting for the server";
    }
  }};
  const Duration deadline = uptime() + limit.value_or(limits::duration);
  Output output;
  do {
    const Duration hold = std::min(deadline - uptime(), poll_time);
    const auto outcome = outcome_in(command.connection.send(result_exchange(id, hold, output)));
    if (outcome && outcome->state == Outcome::State::succeeded) return;
    if (outcome) throw RequestError{Result::State::failed, outcome->error};
  } while (uptime() < deadline);
  throw Error{"request " + id + " is still running; \"sakia describe " + id + "\" says why"};
}

void call_and_wait(CommandContext& command, const std::string& app, Upload& upload,
                   const CallOptions& options) {
  std::promise<std::string> accepted;
  exit_early_on_signals();
  // A call that is on its way may yet be accepted, so this waits for its answer.
  const LastWork cancel_it{[&, id = accepted.get_future().share()] {
    Connection aside = command.connection.impatient();
    if (!id.get().empty()) cancel(aside, id.get());
  }};
  std::string id;
  try {
    id = submit(command.connection, app, upload, options);
  } catch (...) {
    accepted.set_value("");
    throw;
  }
  accepted.set_value(id);
  try {
    print_result(command, id, std::nullopt);
  } catch (const RequestError& error) {
    throw Error{error.what() + ("\nFor more: sakia describe " + id)};
  } catch (const Error& error) {
    throw Error{error.what() + ("\nTo ask again: sakia result " + id)};
  }
}

}  // namespace

void call(CommandContext& command) {
  const Arguments& given = command.given;
  const std::string app = given.required("NAME");
  const CallOptions options = given.call_options();
  if (given.flag("--json") && !given.flag("--async")) {
    throw UsageError{"--json needs --async, since a result is printed as it is"};
  }
  if (given.flag("--follow") && given.flag("--async")) {
    throw UsageError{
        "--follow waits for the request; with --async, use \"sakia result ID --follow\""};
  }
  const std::vector<Input> inputs = given.inputs();
  Upload upload{inputs};
  if (!given.flag("--async")) return call_and_wait(command, app, upload, options);
  const Json answer = post(command.connection, async_call(app), upload, options);
  command.print(answer, one_line(answer["id"].text()) + "\n");
}

void result(CommandContext& command) {
  if (command.given.flag("--follow") && command.given.has("--wait")) {
    throw UsageError{"--follow lasts until the request ends, and cannot be used with --wait"};
  }
  print_result(command, command.given.required("ID"),
               command.given.parsed("--wait", parse_duration));
}

void put(CommandContext& command) {
  const Arguments& given = command.given;
  const std::string bucket = given.required("BUCKET");
  const std::string app = given.text("--app");
  const std::string request = given.text("--request");
  if (app.empty() == request.empty()) {
    throw UsageError{"say whose bucket it is, with either --app NAME or --request ID"};
  }
  for (const std::string option : {"--delay", "--param", "--timeout"}) {
    if (app.empty() && given.has(option)) throw UsageError{option + " needs --app, not --request"};
  }
  const auto inputs = given.inputs({.key = given.text("--key"), .group = given.text("--group")});
  if (inputs.empty()) throw UsageError{"there is nothing to put; give --input FILE or --text TEXT"};
  Target target = app.empty() ? Target{"requests", request, "buckets", bucket}
                              : Target{"apps", app, "buckets", bucket};
  target.with("delay", given.parsed("--delay", parse_duration));
  const CallOptions options = given.call_options();

  Upload upload{inputs};
  const Json answer = post(command.connection, std::move(target), upload, options);
  if (answer) return command.print(answer, one_line(answer["id"].text()) + "\n");
  command.print(Json::parse(R"({"id":)" + json_string(request) + "}"), "");
}

}  // namespace sakia::impl::remote
