#include "cli/commands.hpp"

#include "cli/given.hpp"
#include "cli/remote_syntax.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>
#include <map>
#include <system_error>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

constexpr const char* remote_group = "On a server";
constexpr const char* placement_group = "Placement";

/// CLI11 only splits the arguments. `Arguments` reads their values, so that all messages read
/// alike.
CLI::Option* add_value(CLI::App* command, const char* name, const char* value, const char* help) {
  return command->add_option(name)->description(help)->type_name(value)->allow_extra_args(false);
}

void add_values(CLI::App* command, const char* name, const char* value, const char* help) {
  add_value(command, name, value, help)->take_all();
}

void add_options(CLI::App* command, const std::vector<OptionSyntax>& options) {
  for (const auto& [name, value, help] : options) {
    if (value == nullptr) {
      command->add_flag(name)->description(help);
    } else if (std::string_view{help}.ends_with("repeatable")) {
      add_values(command, name, value, help);
    } else {
      add_value(command, name, value, help);
    }
  }
}

CLI::App* add_app_command(CLI::App& root, const char* name, const char* help) {
  CLI::App* command = root.add_subcommand(name, help);
  add_value(command, "APP", "", "The folder with sakia.toml");
  add_values(command, "--plugin", "FILE", "Load custom triggers from a .cpp or .so; repeatable");
  return command;
}

void add_runtime_options(CLI::App* command) {
  add_value(command, "--executors", "N",
            "Processes for functions (default: the cores, at least 4)");
  add_value(command, "--shards", "N", "Threads that coordinate (default: one for each four cores)");
  add_value(command, "--store-size", "SIZE",
            "Shared memory for objects (default: half the memory)");
  add_value(command, "--spill-quota", "SIZE", "Disk for what does not fit (default: 64GiB)");
  add_value(command, "--data-dir", "DIR", "For objects on disk (default: ~/.local/share/sakia)");
}

void add_serve_options(CLI::App* serve) {
  add_value(serve, "--listen", "HOST:PORT", "Its address (default: 127.0.0.1:7254)");
  add_value(serve, "--edge-listen", "HOST:PORT", "Also serve apps' routes there, to the public");
  add_values(serve, "--allow-origin", "URL", "Let apps use that private origin; repeatable");
  add_value(serve, "--config", "FILE", "Settings in TOML; options override them");
  add_runtime_options(serve);
  add_values(serve, "--plugin", "FILE", "Load custom triggers from a .cpp or .so; repeatable");
  add_value(serve, "--log-format", "FORMAT", "plain (the default) or json");
}

void describe_cluster(CLI::App& root) {
  CLI::App* cluster =
      root.add_subcommand("cluster", "Try a cluster, make its certificates, or migrate it");
  cluster->require_subcommand(0, 1);
  CLI::App* up = cluster->add_subcommand("up", "Run nodes, etcd and PostgreSQL on this machine");
  add_value(up, "--nodes", "N", "How many (default: 3). --listen is the first one's address");
  add_serve_options(up);
  CLI::App* certs = cluster->add_subcommand("certs", "Make certificates for nodes, and their CA");
  add_value(certs, "DIR", "", "Their folder. A CA that is there is used");
  certs->add_option("NAME")
      ->description("A node, or NAME=HOST,HOST for a server such as etcd; repeatable")
      ->expected(1, -1)
      ->allow_extra_args()
      ->take_all();
  add_value(cluster->add_subcommand("migrate", "Copy a stopped cluster from Redis to PostgreSQL"),
            "--config", "FILE", "A node's settings, with both redis and postgres");
}

void describe_placement(CLI::App& root) {
  constexpr OptionSyntax file{"FILE", "", "Nodes, collections, functions and demand, in JSON"};
  constexpr OptionSyntax memory{"--memory-limit", "SIZE", "For exact (default: 2GiB)"};
  constexpr OptionSyntax seed{"--seed", "N", "For the simulated clients (default: 1)"};
  constexpr OptionSyntax json{"--json", nullptr, "Print JSON"};
  add_options(
      root.add_subcommand("place", "Plan where data lives and functions run, from cloud to edge")
          ->group(placement_group),
      {file,
       {"--policy", "POLICY", "exact, greedy (the default), local, cloud-only or cloud-data"},
       {"--tree", nullptr, "Draw the tree with its replicas"},
       {"--time-limit", "DURATION", "For exact, which then gives its best (default: 60s)"},
       memory,
       seed,
       json});
  add_options(
      root.add_subcommand("simulate", "Compare the policies' latency as clients call and move")
          ->group(placement_group),
      {file,
       {"--policy", "POLICY", "Only that one, and not all five; repeatable"},
       {"--duration", "DURATION", "The simulated time (default: 240s)"},
       {"--window", "DURATION", "How often a policy plans again (default: 32s)"},
       {"--mobile", nullptr, "Clients move every 30s among 2 to 4 nodes of their tier"},
       {"--charge-moves", nullptr, "A central plan waits until its data has moved"},
       {"--charge-writes", nullptr, "A strong write waits for the root and every replica"},
       {"--wall-clock", nullptr, "Charge greedy its measured time, not its counted work"},
       {"--plain-routing", nullptr, "With local, a call runs where any of its data is"},
       {"--time-limit", "DURATION", "For each round of exact (default: 200ms)"},
       memory,
       seed,
       json});
}

void describe(CLI::App& root) {
  root.set_version_flag("--version", "sakia " SAKIA_VERSION);
  root.allow_extras()->require_subcommand(0, 1);
  root.get_formatter()->column_width(26);

  CLI::App* run = add_app_command(root, "run", "Run one request and print its result");
  add_options(run, {entry_option, input_option, text_option, param_option});
  run->add_flag("--stream")->description("Make a request of each line of standard input");
  run->add_flag("--follow")
      ->description("Print what functions publish, as they do, and read sources past their end");
  add_value(run, "--timeout", "DURATION", "Fail after that long, such as 30s (default: none)");
  add_runtime_options(run);
  add_value(run, "--trace", "FILE", "Write a timeline that Perfetto opens");

  add_app_command(root, "check", "Validate and compile an app");
  CLI::App* graph = add_app_command(root, "graph", "Draw an app's functions, buckets and triggers");
  add_value(graph, "--format", "FORMAT", "mermaid (the default) or dot");
  add_value(root.add_subcommand("new", "Make a small working app"), "DIR", "", "Its folder");
  add_serve_options(root.add_subcommand("serve", "Run a server that apps are deployed to"));
  describe_cluster(root);
  describe_placement(root);
  for (const CommandSyntax& command : remote_commands()) {
    add_options(root.add_subcommand(command.name, command.help)->group(remote_group),
                command.options);
  }
}

Arguments given_to(const CLI::App& command) {
  Words pairs;
  std::map<const CLI::Option*, std::size_t> taken;
  for (const CLI::Option* option : command.parse_order()) {
    const bool is_flag = option->get_items_expected_max() == 0;
    pairs.push_back(option->get_name());
    pairs.push_back(!is_flag             ? option->results().at(taken[option]++)
                    : option->as<bool>() ? "true"
                                         : "false");
  }
  return {command.get_name(), std::move(pairs)};
}

void refuse_overwritten_input(const fs::path& trace, const Words& inputs) {
  for (const std::string& input : inputs) {
    std::error_code absent;
    if (trace.empty() || !fs::equivalent(trace, input, absent)) continue;
    throw UsageError{"--trace would overwrite the input " + quote(input) + "; name another file"};
  }
}

RunCommand read_run(const Arguments& given) {
  RunCommand command{
      .app = given.required("APP"),
      .runtime = {.executors = given.count("--executors", limits::executors).value_or(0),
                  .store_size = given.parsed("--store-size", above_zero<parse_size>).value_or(0),
                  .spill_quota = given.parsed("--spill-quota", parse_size),
                  .data_folder = given.text("--data-dir"),
                  .trace_file = given.text("--trace"),
                  .plugins = given.paths("--plugin"),
                  .shards = given.count("--shards", limits::shards).value_or(0)},
      .call = given.call_options(),
      .inputs = given.inputs(),
      .stream = given.flag("--stream")};
  if (command.stream && !command.inputs.empty()) {
    throw UsageError{"--stream reads standard input, and cannot be used with --input or --text"};
  }
  const Words files = given.all("--input");
  command.follows = given.flag("--follow");
  command.reads_standard_input = command.stream || std::ranges::count(files, "-") > 0;
  refuse_overwritten_input(command.runtime.trace_file, files);
  return command;
}

GraphCommand::Format parse_format(std::string_view text) {
  if (text == "mermaid") return GraphCommand::Format::mermaid;
  if (text == "dot") return GraphCommand::Format::dot;
  throw UsageError{quote(text) + " is not a format; write mermaid or dot"};
}

[[noreturn]] void refuse_unknown(const std::string& what, const std::string& name,
                                 const Words& valid) {
  const bool near = std::ranges::any_of(valid, [&](auto& one) { return resembles(name, one); });
  throw UsageError{"unknown " + what + " " + quote(name) +
                   (near ? suggest(name, valid) : "; --help lists the " + what + "s")};
}

void refuse_leftovers(const CLI::App& command) {
  Words leftovers = command.remaining();
  std::erase(leftovers, "--");
  if (leftovers.empty()) return;
  const std::string& word = leftovers.front();
  Words names;
  if (word.starts_with('-')) {
    for (const CLI::Option* option : command.get_options()) {
      if (option->nonpositional()) names.push_back(option->get_name());
    }
    const std::string name = word.substr(0, word.find('='));
    refuse_unknown("option", name, names);
  }
  if (command.get_subcommands({}).empty()) {
    const bool takes_inputs = command.get_option_no_throw("--input") != nullptr;
    throw UsageError{"unexpected argument " + quote(word) +
                     (takes_inputs ? "; put --input or --text before each input" : "")};
  }
  for (const CLI::App* other : command.get_subcommands({})) names.push_back(other->get_name());
  refuse_unknown("command", word, names);
}

ExecCommand exec_of(const char* program, const Arguments& given) {
  ExecCommand command{program, given.pairs()};
  command.arguments.insert(command.arguments.begin(), given.command());
  return command;
}

/// The one that was given after `parent`.
const CLI::App& command_of(const CLI::App& parent) {
  refuse_leftovers(parent);
  if (parent.get_subcommands().empty()) {
    throw UsageError{"a command is missing\n\n" +
                     parent.help(parent.get_parent() == nullptr ? "" : "sakia")};
  }
  const CLI::App& command = *parent.get_subcommands().front();
  refuse_leftovers(command);
  return command;
}

/// CLI11 takes them from the back, and after `--text=` it would take the next one as the value.
Words prepared(const Words& arguments) {
  Words words;
  for (const std::string& word : arguments) {
    const bool is_text = !words.empty() && words.back() == "--text";
    if (!is_text && word.starts_with("--") && word.find('=') == word.size() - 1) {
      words.insert(words.end(), {word.substr(0, word.size() - 1), ""});
    } else {
      words.push_back(word);
    }
  }
  return {words.rbegin(), words.rend()};
}

}  // namespace

AnyCommand parse_arguments(const Words& arguments) {
  CLI::App root{"Runs workflows of functions that data triggers.", "sakia"};
  describe(root);
  try {
    root.parse(prepared(arguments));
  } catch (const CLI::CallForHelp&) {
    return PrintCommand{root.help()};
  } catch (const CLI::CallForVersion&) {
    return PrintCommand{root.version() + "\n"};
  } catch (const CLI::ParseError& error) {
    throw UsageError{error.what()};
  }
  const CLI::App& command = command_of(root);
  if (command.get_name() == "cluster") {
    return exec_of("sakia-cluster", given_to(command_of(command)));
  }
  const Arguments given = given_to(command);
  if (command.get_name() == "restore" && (given.has("--config") || given.flag("--cluster"))) {
    return exec_of("sakia-cluster", given);
  }
  if (command.get_group() == remote_group) return exec_of("sakia-remote", given);
  if (command.get_group() == placement_group) return exec_of("sakia-place", given);
  if (command.get_name() == "serve") return ExecCommand{"sakia-server", given.pairs()};
  if (command.get_name() == "run") return read_run(given);
  if (command.get_name() == "new") return NewCommand{given.required("DIR")};
  if (command.get_name() == "check") {
    return CheckCommand{given.required("APP"), given.paths("--plugin")};
  }
  return GraphCommand{given.required("APP"), given.paths("--plugin"),
                      given.parsed("--format", parse_format).value_or(GraphCommand{}.format)};
}

}  // namespace sakia::impl
