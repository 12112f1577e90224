#include "cli/console.hpp"
#include "cli/early_exit.hpp"
#include "cli/remote/commands.hpp"
#include "core/text.hpp"
#include "sdk/client/routes.hpp"

#include <poll.h>
#include <unistd.h>

#include <thread>
#include <utility>
#include <variant>

namespace sakia::impl::remote {
namespace {

constexpr std::size_t longest_page = 1000;

std::string text_of(const Json& line) {
  std::string text = line["time"].text() + " " + line["level"].text();
  for (const char* part : {"node", "app", "request", "function"}) {
    if (line[part]) text += " " + line[part].text();
  }
  return one_line(text + ": " + line["message"].text());
}

void print_page(const Json& page, bool as_json) {
  if (const std::uint64_t count = page["dropped"].count(); count > 0) {
    console().report("the server no longer has " + counted(count, "line") + " from here");
  }
  std::string text;
  for (const Json& line : page["lines"].items())
    text += (as_json ? line.dump(-1) : text_of(line)) + "\n";
  console().print(text);
}

/// Else `sakia logs -f | grep -m1 WORD` would last until the log's next line.
void exit_when_output_is_closed() {
  std::thread{[] {
    pollfd output{.fd = STDOUT_FILENO};
    while (::poll(&output, 1, -1) <= 0) continue;
    exit_early(ExitStatus::failure);
  }}.detach();
}

/// A cluster's is text, which also tells its nodes' processes apart.
std::string next_of(const Json& page) {
  const std::string text = page["next"].text();
  return text.empty() ? std::to_string(page["next"].count()) : text;
}

[[noreturn]] void follow(CommandContext& command, const Target& filter, std::string started,
                         const Json& first_page) {
  const bool is_cluster = !first_page["next"].text().empty();
  std::string after = next_of(first_page);
  exit_when_output_is_closed();
  for (ReconnectPolicy patience = command.connection.patience();;) {
    Target target = filter;
    target.with("after", after).with("limit", std::to_string(longest_page));
    const auto tried = command.connection.attempt(
        {.method = "GET", .target = target.with("wait", poll_time), .hold = poll_time}, patience);
    if (const auto* response = std::get_if<Response>(&tried)) {
      print_page(response->checked(), command.given.flag("--json"));
      after = next_of(response->json);
      patience = command.connection.patience();
      continue;
    }
    std::this_thread::sleep_for(std::get<Duration>(tried));
    if (is_cluster) continue;
    // A new process numbers its lines anew.
    const std::string now = command.get({"status"})["started_at"].text();
    if (std::exchange(started, now) != now) after = "0";
  }
}

}  // namespace

void logs(CommandContext& command) {
  const Arguments& given = command.given;
  Target filter{"logs"};
  filter.with("app", given.text("--app")).with("request", given.text("--request"));
  const auto limit = given.count("--limit", longest_page);
  const bool follows = given.flag("--follow");
  const std::string started = follows ? command.get({"status"})["started_at"].text() : "";
  const Json page = command.get(Target{filter}.with("limit", limit ? std::to_string(*limit) : ""));
  print_page(page, given.flag("--json"));
  for (const Json& node : page["silent_nodes"].items()) {
    console().report("the node " + quote(node.text()) +
                     " did not answer, so its lines are missing");
  }
  if (follows) follow(command, filter, started, page);
}

}  // namespace sakia::impl::remote
