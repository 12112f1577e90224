#include "buckets/collections/lines/row_lines.hpp"
#include "cli/console.hpp"
#include "cli/remote/layout.hpp"
#include "cli/remote/row_source.hpp"
#include "core/input_text.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

namespace sakia::impl::remote {
namespace {

std::vector<Row> read_import(const Arguments& given) {
  const auto [name, text] = read_input(given.required("FILE"), limits::import_file_size);
  try {
    return parse_lines(text);
  } catch (const UsageError& error) {
    throw UsageError{name + ", " + error.what() + "; nothing was imported"};
  }
}

}  // namespace

std::string table_of_collections(const std::vector<Json>& apps) {
  Table table{{"APP", "COLLECTION", "CONSISTENCY", "KEYS", "SIZE", "LEADER", "HELD BY"}};
  bool has_any = false;
  for (const Json& app : apps) {
    for (const Json& one : app["collections"].items()) {
      has_any = true;
      table.add({app["name"].text(), one["name"].text(), one["consistency"].text(),
                 number(one["keys"]), format_size(one["bytes"].count()), one["leader"].text(),
                 joined(one["holders"])});
    }
  }
  return has_any ? table.text() : "";
}

void list_collections(CommandContext& command) {
  const Json app = open_rows(command)->describe();
  const std::string table = table_of_collections({app});
  command.print(app["collections"], table.empty() ? "the app has no collections\n" : table);
}

void list_keys(CommandContext& command) {
  const auto source = open_rows(command);
  const std::string collection = command.given.required("COLLECTION");
  for (RowQuery query{command.given.text("--prefix")};;) {
    const std::vector<Row> rows = source->page(collection, query);
    if (rows.empty()) return;
    std::string text;
    for (const Row& row : rows)
      text += printable(row.key) + "\t" + std::to_string(row.value->size()) + "\n";
    console().print(text);
    query.after = rows.back().key;
  }
}

void export_rows(CommandContext& command) {
  open_rows(command)->snapshot(command.given.required("COLLECTION"), command.given.text("--prefix"),
                               [](std::string_view lines) { console().print(lines); });
}

void get_value(CommandContext& command) {
  const Words key = command.given.all("KEY");
  if (key.empty()) throw UsageError{"KEY is missing"};
  console().print(open_rows(command)->value(command.given.required("COLLECTION"), key.front()));
}

void import_rows(CommandContext& command) {
  const auto source = open_rows(command);
  const std::string collection = command.given.required("COLLECTION");
  const std::vector<Row> rows = read_import(command.given);
  source->write(collection, rows);
  console().print("imported " + counted(rows.size(), "row") + "\n");
}

}  // namespace sakia::impl::remote
