// `sakia` starts this program with a command's name, and then each option's name and value.
#include "cli/console.hpp"
#include "cli/program.hpp"
#include "cli/remote/commands.hpp"

#include <map>
#include <string_view>
#include <utility>

namespace sakia::impl::remote {

namespace {

Connection connect(const Arguments& given) {
  return {{.server = given.text("--server"),
           .token = given.text("--token"),
           .data_folder = given.text("--data-dir"),
           .ca_file = given.text("--ca-file")},
          {"--token", "--data-dir", "--ca-file"},
          [](std::string_view message) { console().report(message); }};
}

}  // namespace

CommandContext::CommandContext(Arguments arguments)
    : given{std::move(arguments)}, connection{connect(given)} {}

void CommandContext::print(const Json& answer, const std::string& text) const {
  console().print(given.flag("--json") ? answer.dump(2) + "\n" : text);
}

namespace {

ExitStatus run_main(const Words& arguments) {
  const std::map<std::string_view, void (*)(CommandContext&)> commands{
      {"apps", list_apps},
      {"backup", backup},
      {"call", call},
      {"cancel", cancel_request},
      {"collections", list_collections},
      {"delete", remove},
      {"deploy", deploy_app},
      {"describe", describe},
      {"export", export_rows},
      {"get", get_value},
      {"import", import_rows},
      {"keys", list_keys},
      {"logs", logs},
      {"pause", pause_or_resume},
      {"promote", promote},
      {"put", put},
      {"requests", list_requests},
      {"result", result},
      {"resume", pause_or_resume},
      {"retry", retry},
      {"rollback", roll_back},
      {"secret", secret},
      {"status", status},
      {"trace", trace},
      {"triggers", list_triggers}};
  if (!arguments.empty() && arguments.front() == "restore") {
    restore({arguments.front(), {arguments.begin() + 1, arguments.end()}});
    return ExitStatus::success;
  }
  if (arguments.empty() || !commands.contains(arguments.front())) {
    throw UsageError{"this program is a part of the command sakia; run that"};
  }
  CommandContext command{{arguments.front(), {arguments.begin() + 1, arguments.end()}}};
  commands.at(arguments.front())(command);
  return ExitStatus::success;
}

}  // namespace
}  // namespace sakia::impl::remote

int main(int argc, char** argv) {
  return sakia::impl::run_program([&] {
    return sakia::impl::remote::run_main({argv + 1, argv + argc});
  });
}
