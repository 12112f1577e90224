#include "cli/remote_syntax.hpp"

namespace sakia::impl {

std::vector<CommandSyntax> remote_commands() {
  constexpr OptionSyntax name{"NAME", "", "The app's name"};
  constexpr OptionSyntax id{"ID", "", "The request's ID"};
  constexpr OptionSyntax json{"--json", nullptr, "Print JSON"};
  constexpr OptionSyntax timeout{"--timeout", "DURATION",
                                 "Fail the request after that long (default: 1h)"};
  constexpr OptionSyntax key{"--idempotency-key", "KEY",
                             "A repeat with this key joins the first call"};
  constexpr OptionSyntax percent{"--percent", "N", "Its share of new requests (default: 100)"};
  constexpr OptionSyntax watch{
      "--watch", "DURATION", "Roll back if errors rise within this time (default: 10m; 0s: never)"};
  constexpr OptionSyntax follow{"--follow", nullptr,
                                "First print what its functions publish, as they do"};
  constexpr OptionSyntax of_app{"--app", "NAME", "Only those of that app"};
  constexpr OptionSyntax trigger{"--trigger", "TRIGGER",
                                 "Only that trigger, as \"sakia triggers\" names it"};
  constexpr OptionSyntax owner{"NAME", "", "The app's name or, with --local, its folder"};
  constexpr OptionSyntax collection{"COLLECTION", "", "The collection's name"};
  constexpr OptionSyntax prefix{"--prefix", "TEXT", "Only the keys with this prefix"};
  constexpr OptionSyntax local{"--local", nullptr,
                               "Use the data folder of \"sakia run\", not a server"};

  std::vector<CommandSyntax> commands{
      {"deploy",
       "Send an app, and wait until it takes traffic",
       {{"APP", "", "The folder with sakia.toml"}, percent, watch, json}},
      {"promote",
       "Give more traffic to a version that has a part of it",
       {name, percent, watch, json}},
      {"rollback", "Go back to an app's previous version, at once", {name, json}},
      {"call",
       "Run one request and print its result",
       {name,
        entry_option,
        input_option,
        text_option,
        param_option,
        timeout,
        key,
        follow,
        {"--async", nullptr, "Print the request's ID once it is stored, and leave it running"},
        {"--json", nullptr, "With --async, print JSON"}}},
      {"result",
       "Wait for a request and print its result",
       {id, {"--wait", "DURATION", "Give up after that long; the request goes on"}, follow}},
      {"put",
       "Put objects into a bucket",
       {{"BUCKET", "", "The bucket's name"},
        {"--app", "NAME", "Start a request of this app, and print its ID"},
        {"--request", "ID", "Add to this running request; the bucket must be external"},
        input_option,
        text_option,
        {"--key", "KEY", "The objects' key"},
        {"--group", "GROUP", "The objects' group"},
        {"--delay", "DURATION", "With --app: they reach the bucket that much later"},
        param_option,
        timeout,
        key,
        json}},
      {"status", "Show the server's store, load and apps", {json}},
      {"requests",
       "List requests, newest first",
       {of_app,
        {"--state", "STATE", "Only those that are running, succeeded, failed or cancelled"},
        {"--limit", "N", "How many at most (default: 50)"},
        {"--before", "CURSOR", "Go on where a former list ended"},
        json}},
      {"describe",
       "Show what a request runs, waits for and has failed at",
       {{"ID", "", "The request's ID, or an app's name"}, json}},
      {"trace",
       "Show a request's attempts on a timeline",
       {id, {"--output", "FILE", "Also write a timeline that Perfetto opens"}, json}},
      {"logs",
       "Print the last lines of the server's log",
       {{"-f,--follow", nullptr, "Go on printing new lines"},
        of_app,
        {"--request", "ID", "Only those of that request"},
        {"--limit", "N", "How many lines (default: 100)"},
        {"--json", nullptr, "Print each line as JSON"}}},
      {"cancel", "End a request, or delete the late objects that it keeps", {id, json}},
      {"retry", "Resume a failed or cancelled request", {id, timeout, json}},
      {"apps", "List the deployed apps", {json}},
      {"triggers", "List an app's triggers and what they hold", {name, json}},
      {"collections", "List an app's collections and where they are", {owner, local, json}},
      {"keys",
       "List a collection's keys, with their values' sizes",
       {owner, collection, prefix, local}},
      {"get", "Print a value of a collection", {owner, collection, {"KEY", "", "Its key"}, local}},
      {"export", "Print a collection as JSON Lines", {owner, collection, prefix, local}},
      {"import",
       "Write rows into a collection",
       {owner,
        collection,
        {"FILE", "", "JSON Lines, as from export; - for standard input"},
        local}},
      {"pause", "Start no more functions of an app", {name, trigger, json}},
      {"resume", "Undo a pause", {name, trigger, json}},
      {"delete", "Delete an app and cancel its requests", {name, trigger, json}},
      {"secret",
       "Set an app's secret from standard input, delete one, or list their names",
       {{"ACTION", "", "set, delete or list"},
        {"APP", "", "The app's name; it need not be deployed yet"},
        {"NAME", "", "The secret's name, as in the manifest's secrets"},
        json}},
      {"backup",
       "Write a consistent backup of a server or a cluster to a file",
       {{"FILE", "", "The file to write"}}},
  };
  for (CommandSyntax& command : commands) {
    command.options.insert(
        command.options.end(),
        {{"--server", "URL", "Or URL,URL,... Default: $SAKIA_SERVER, or http://127.0.0.1:7254"},
         {"--token", "TOKEN", "Default: $SAKIA_TOKEN, or the one in the data folder"},
         {"--data-dir", "DIR", "The server's data folder (default: ~/.local/share/sakia)"},
         {"--ca-file", "FILE",
          "Certificates to trust (default: $SAKIA_CA_FILE, or the system's)"}});
  }
  commands.push_back(
      {"restore",
       "Fill a new server or cluster from a backup",
       {{"FILE", "", "What \"sakia backup\" wrote"},
        {"--data-dir", "DIR", "A new or empty folder"},
        {"--cluster", nullptr, "That folder is for \"sakia cluster up\""},
        {"--config", "FILE", "Or else the settings of a node of an empty cluster"}}});
  return commands;
}

}  // namespace sakia::impl
