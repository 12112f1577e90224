#include "cli/remote/commands.hpp"
#include "cli/table.hpp"
#include "core/byte_order_mark.hpp"
#include "core/file.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>

#include <unistd.h>

namespace sakia::impl::remote {
namespace {

/// From a terminal, one line that is not shown.
std::string read_secret_text() {
  if (::isatty(STDIN_FILENO) != 0) {
    const char* line = ::getpass("Value: ");  // NOLINT(concurrency-mt-unsafe): no other thread
    return line == nullptr ? "" : line;
  }
  std::string text(limits::mib, '\0');  // More than a server takes, so it names its limit.
  std::size_t size = 0;
  while (size < text.size()) {
    const std::size_t more =
        read_some(STDIN_FILENO, std::span{text}.subspan(size), "standard input");
    if (more == 0) break;
    size += more;
  }
  text.resize(size);
  return text;
}

/// Without what `echo` and editors add.
std::string read_secret_value() {
  std::string value{without_byte_order_mark(read_secret_text())};
  boost::replace_all(value, "\r\n", "\n");
  boost::trim_if(value, [](char c) { return c == '\n'; });
  if (value.find('\0') == std::string::npos) return value;
  throw UsageError{
      "the value has a NUL byte, which no variable can hold; save text as UTF-8, and "
      "encode other data, such as with base64"};
}

void list_secret_names(CommandContext& command) {
  const Json answer = command.get(Target{"secrets"}.with("app", command.given.text("APP")));
  Table table{{"APP", "SECRET"}};
  for (const Json& one : answer["secrets"].items())
    table.add({one["app"].text(), one["name"].text()});
  command.print(answer, table.text());
}

}  // namespace

void secret(CommandContext& command) {
  const std::string action = command.given.required("ACTION");
  if (action == "list") return list_secret_names(command);
  if (action != "set" && action != "delete") {
    throw UsageError{quote(action) + " is no action; write: sakia secret set APP NAME"};
  }
  const std::string app = command.given.required("APP");
  const std::string name = command.given.required("NAME");
  const Target target{"secrets", app, name};
  if (action == "set") {
    command.connection.ask({.method = "PUT",
                            .target = target,
                            .body = read_secret_value(),
                            .body_type = "application/octet-stream"});
  } else {
    command.connection.ask({.method = "DELETE", .target = target, .is_repeatable = false});
  }
  command.print(Json::parse(action == "set" ? R"({"set":true})" : R"({"deleted":true})"),
                one_line((action == "set" ? "set " : "deleted ") + name + " of " + app) + "\n");
}

}  // namespace sakia::impl::remote
