#include "cli/console.hpp"
#include "cli/remote/commands.hpp"
#include "cli/remote/layout.hpp"
#include "cli/remote/request_text.hpp"
#include "core/ids.hpp"
#include "core/text.hpp"
#include "sdk/client/routes.hpp"
#include "sdk/runtime/trace_writer.hpp"

#include <algorithm>

namespace sakia::impl::remote {
namespace {

constexpr std::size_t longest_list = 1000;

void write_attempts(TraceWriter& writer, const Json& request) {
  const RequestId parent = parse_request_id(request["parent"].text()).value_or(RequestId{});
  const std::string app = request["app"].text();
  const RequestId id = parse_request_id(request["id"].text()).value_or(RequestId{});
  for (const Json& attempt : request["attempts"].items()) {
    writer.write({.app = app + place_of(attempt),
                  .function = attempt["function"].text(),
                  .request = id,
                  .executor = static_cast<ExecutorId>(attempt["executor"].count()),
                  .attempt = static_cast<std::uint32_t>(attempt["attempt"].count()),
                  .start = attempt["started_at"].time().value_or(Time{}),
                  .end = attempt["ended_at"].time().value_or(Time{}),
                  .error = attempt["error"].text(),
                  .parent = parent});
  }
}

void write_trace(const std::filesystem::path& file, const std::vector<TreeMember>& tree) {
  TraceWriter writer{file, tree.front().request["created_at"].time().value_or(Time{})};
  writer.begin();
  for (const TreeMember& member : tree) write_attempts(writer, member.request);
  if (!writer.finish()) throw Error{"the trace " + quote(file.native()) + " is incomplete"};
}

}  // namespace

void list_requests(CommandContext& command) {
  const Arguments& given = command.given;
  const auto limit = given.count("--limit", longest_list);
  const Json page = command.get(Target{"requests"}
                                    .with("app", given.text("--app"))
                                    .with("state", given.text("--state"))
                                    .with("before", given.text("--before"))
                                    .with("limit", limit ? std::to_string(*limit) : ""));
  Table table{{"ID", "APP", "ENTRY", "STATE", "STARTED", "TIME", "ERROR"}};
  for (const Json& request : page["requests"].items()) {
    table.add({request["id"].text(), request["app"].text(), request["entry"].text(),
               state_of(request), from_now(request["created_at"]), roughly(age_of(request)),
               gist(request["error"].text())});
  }
  command.print(page, table.text());
  if (page["next"] && !given.flag("--json")) {
    console().report("for older ones, add --before " + page["next"].text());
  }
}

void describe(CommandContext& command) {
  const std::string name = command.given.required("ID");
  if (!parse_request_id(name)) {
    const auto apps = command.get({"apps"})["apps"].items();
    if (std::ranges::any_of(apps, [&](const Json& app) { return app["name"].text() == name; })) {
      return describe_app(command, name);
    }
  }
  const Json request = command.get({"requests", name});
  if (command.given.flag("--json")) return command.print(request, "");
  command.print(request, description_of(request, fetch_tree(command, request)));
}

void trace(CommandContext& command) {
  const std::string file = command.given.text("--output");
  const Json request = command.get({"requests", command.given.required("ID")});
  const std::vector<TreeMember> tree = fetch_tree(command, request);
  if (!file.empty()) write_trace(file, tree);
  command.print(request, timeline_of(tree));
}

void cancel_request(CommandContext& command) {
  const std::string id = command.given.required("ID");
  const Json request = cancel(command.connection, id);
  const std::string state = state_of(request);
  command.print(request,
                one_line(id + (state == "cancelled" ? " is " : " had already ") + state) + "\n");
}

void retry(CommandContext& command) {
  const std::string id = command.given.required("ID");
  const Json answer = command.connection.ask({.method = "POST",
                                              .target = Target{"requests", id, "retry"}.with(
                                                  "timeout", command.given.call_options().timeout),
                                              .is_repeatable = false});
  command.print(answer, one_line(id) + " runs again\n");
}

}  // namespace sakia::impl::remote
