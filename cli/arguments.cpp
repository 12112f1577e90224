#include "cli/commands.hpp"

#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <unistd.h>
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>
#include <charconv>
#include <system_error>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

using Words = std::vector<std::string>;

/// CLI11 only splits the arguments. Their values are read here, so that all messages read alike.
CLI::Option* add_value(CLI::App* command, const char* name, const char* value, const char* help) {
  return command->add_option(name)->description(help)->type_name(value)->allow_extra_args(false);
}

void add_values(CLI::App* command, const char* name, const char* value, const char* help) {
  add_value(command, name, value, help)->take_all();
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
  add_value(command, "--store-size", "SIZE",
            "Shared memory for objects (default: half the memory)");
  add_value(command, "--spill-quota", "SIZE", "Disk for what does not fit (default: 64GiB)");
  add_value(command, "--data-dir", "DIR", "For objects on disk (default: ~/.local/share/sakia)");
}

void describe_serve(CLI::App& root) {
  CLI::App* serve = root.add_subcommand("serve", "Run a server that apps are deployed to");
  add_value(serve, "--listen", "HOST:PORT", "Its address (default: 127.0.0.1:7254)");
  add_value(serve, "--config", "FILE", "Settings in TOML; options override them");
  add_runtime_options(serve);
  add_values(serve, "--plugin", "FILE", "Load custom triggers from a .cpp or .so; repeatable");
  add_value(serve, "--log-format", "FORMAT", "plain (the default) or json");
}

void describe(CLI::App& root) {
  root.set_version_flag("--version", "sakia " SAKIA_VERSION);
  root.allow_extras()->require_subcommand(0, 1);
  root.get_formatter()->column_width(26);

  CLI::App* run = add_app_command(root, "run", "Run one request and print its result");
  add_value(run, "--entry", "FUNCTION", "Start there, not at the app's entry");
  add_values(run, "--input", "FILE",
             "An input keyed by its name, - for standard input; repeatable");
  add_values(run, "--text", "TEXT", "An input; repeatable");
  run->add_flag("--stream")->description("Make a request of each line of standard input");
  add_values(run, "--param", "NAME=VALUE", "A parameter for ctx.param; repeatable");
  add_value(run, "--timeout", "DURATION", "Fail after that long, such as 30s (default: none)");
  add_runtime_options(run);
  add_value(run, "--trace", "FILE", "Write a timeline that Perfetto opens");

  add_app_command(root, "check", "Validate and compile an app");
  CLI::App* graph = add_app_command(root, "graph", "Draw an app's functions, buckets and triggers");
  add_value(graph, "--format", "FORMAT", "mermaid (the default) or dot");
  add_value(root.add_subcommand("new", "Make a small working app"), "DIR", "", "Its folder");
  describe_serve(root);
}

/// The arguments of one command.
class Given {
 public:
  explicit Given(const CLI::App& command) : command_{command} {}

  [[nodiscard]] const Words& all(const std::string& name) const {
    return command_.get_option(name)->results();
  }

  /// The values of a repeatable option that names files.
  [[nodiscard]] std::vector<fs::path> paths(const std::string& name) const {
    std::vector<fs::path> paths;
    for (const std::string& value : all(name)) paths.emplace_back(not_empty(name, value));
    return paths;
  }

  /// Empty if it was not given.
  [[nodiscard]] std::string text(const std::string& name) const {
    if (all(name).size() > 1) throw UsageError{name + " is given more than once"};
    return all(name).empty() ? "" : not_empty(name, all(name).front());
  }

  [[nodiscard]] std::string required(const std::string& name) const {
    if (!all(name).empty()) return text(name);
    throw UsageError{name + " is missing; write: sakia " + command_.get_name() + " " + name};
  }

  template <class Parse>
  auto parsed(const std::string& name, Parse parse) const -> std::optional<decltype(parse(""))> {
    const std::string value = text(name);
    if (value.empty()) return std::nullopt;
    try {
      return parse(value);
    } catch (const UsageError& error) {
      throw UsageError{name + ": " + error.what()};
    }
  }

 private:
  static const std::string& not_empty(const std::string& name, const std::string& value) {
    if (value.empty()) throw UsageError{name + " must not be empty"};
    return value;
  }

  const CLI::App& command_;
};

std::size_t parse_executors(std::string_view text) {
  std::size_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (end != text.data() + text.size() || count < 1 || count > limits::executors) {
    throw UsageError{quote(text) + " is not a number from 1 to " +
                     std::to_string(limits::executors)};
  }
  return count;
}

template <auto Parse>
auto above_zero(std::string_view text) {
  const auto value = Parse(text);
  if (value == decltype(value){}) throw UsageError{"it must be more than zero"};
  return value;
}

Params read_params(const Words& pairs) {
  Params params;
  for (const std::string& pair : pairs) {
    const std::size_t sign = pair.find('=');
    if (sign == 0 || sign == std::string::npos) {
      throw UsageError{"--param: " + quote(pair) + " is not of the form NAME=VALUE"};
    }
    params.emplace_back(pair.substr(0, sign), pair.substr(sign + 1));
  }
  return params;
}

/// Files and texts, in the order of the command line.
std::vector<Input> read_inputs(const CLI::App& run) {
  const Given given{run};
  const auto files = given.paths("--input");
  auto file = files.begin();
  auto text = given.all("--text").begin();
  std::vector<Input> inputs;
  for (const CLI::Option* option : run.parse_order()) {
    if (option->check_lname("text")) {
      inputs.emplace_back(*text++);
    } else if (option->check_lname("input")) {
      const fs::path& path = *file++;
      inputs.push_back(path == "-" ? Input::descriptor(STDIN_FILENO, {.key = "-"})
                                   : Input::file(path));
    }
  }
  return inputs;
}

void refuse_overwritten_input(const fs::path& trace, const Words& inputs) {
  for (const std::string& input : inputs) {
    std::error_code absent;
    if (trace.empty() || !fs::equivalent(trace, input, absent)) continue;
    throw UsageError{"--trace would overwrite the input " + quote(input) + "; name another file"};
  }
}

RunCommand read_run(const CLI::App& run) {
  const Given given{run};
  RunCommand command{
      .app = given.required("APP"),
      .runtime = {.executors = given.parsed("--executors", parse_executors).value_or(0),
                  .store_size = given.parsed("--store-size", above_zero<parse_size>).value_or(0),
                  .spill_quota = given.parsed("--spill-quota", parse_size),
                  .data_folder = given.text("--data-dir"),
                  .trace_file = given.text("--trace"),
                  .plugins = given.paths("--plugin")},
      .call = {.entry = given.text("--entry"),
               .params = read_params(given.all("--param")),
               .timeout = given.parsed("--timeout", above_zero<parse_duration>)},
      .inputs = read_inputs(run),
      .stream = run.get_option("--stream")->as<bool>()};
  if (command.stream && !command.inputs.empty()) {
    throw UsageError{"--stream reads standard input, and cannot be used with --input or --text"};
  }
  const auto readers = std::ranges::count(given.all("--input"), "-");
  if (readers > 1) throw UsageError{"--input - is given twice; standard input can be read once"};
  command.reads_standard_input = command.stream || readers == 1;
  refuse_overwritten_input(command.runtime.trace_file, given.all("--input"));
  return command;
}

ServeCommand read_serve(const CLI::App& serve) {
  ServeCommand command;
  for (const CLI::Option* option : serve.get_options()) {
    for (const std::string& value : option->results()) {
      command.options.insert(command.options.end(), {option->get_name(), value});
    }
  }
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
  if (command.get_parent() != nullptr) {
    const bool takes_inputs = command.get_name() == "run";
    throw UsageError{"unexpected argument " + quote(word) +
                     (takes_inputs ? "; put --input or --text before each input" : "")};
  }
  for (const CLI::App* other : command.get_subcommands({})) names.push_back(other->get_name());
  refuse_unknown("command", word, names);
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
  refuse_leftovers(root);
  if (root.get_subcommands().empty()) throw UsageError{"a command is missing\n\n" + root.help()};

  const CLI::App& command = *root.get_subcommands().front();
  refuse_leftovers(command);
  const Given given{command};
  if (command.get_name() == "run") return read_run(command);
  if (command.get_name() == "serve") return read_serve(command);
  if (command.get_name() == "new") return NewCommand{given.required("DIR")};
  if (command.get_name() == "check") {
    return CheckCommand{given.required("APP"), given.paths("--plugin")};
  }
  return GraphCommand{given.required("APP"), given.paths("--plugin"),
                      given.parsed("--format", parse_format).value_or(GraphCommand{}.format)};
}

}  // namespace sakia::impl
