#include "buckets/collections/lines/row_lines.hpp"
#include "cli/console.hpp"
#include "cli/remote/layout.hpp"
#include "cli/remote/row_source.hpp"
#include "core/file.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

namespace sakia::impl::remote {
namespace {

/// Prints what `text_of` makes of each page.
template <class TextOf>
void print_rows(Invoked& command, TextOf text_of) {
  const auto source = open_rows(command);
  const std::string collection = command.given.required("COLLECTION");
  for (RowQuery query{command.given.text("--prefix")};;) {
    const std::vector<Row> rows = source->page(collection, query);
    if (rows.empty()) return;
    console().print(text_of(rows));
    query.after = rows.back().key;
  }
}

std::vector<Row> read_import(const Given& given) {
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

void list_collections(Invoked& command) {
  const Json app = open_rows(command)->describe();
  const std::string table = table_of_collections({app});
  command.print(app["collections"], table.empty() ? "the app has no collections\n" : table);
}

void list_keys(Invoked& command) {
  print_rows(command, [](const std::vector<Row>& rows) {
    std::string text;
    for (const Row& row : rows)
      text += printable(row.key) + "\t" + std::to_string(row.value->size()) + "\n";
    return text;
  });
}

void export_rows(Invoked& command) { print_rows(command, to_lines); }

void get_value(Invoked& command) {
  const Words key = command.given.all("KEY");
  if (key.empty()) throw UsageError{"KEY is missing"};
  console().print(open_rows(command)->value(command.given.required("COLLECTION"), key.front()));
}

void import_rows(Invoked& command) {
  constexpr std::size_t batch_size = 4 * limits::mib;
  const auto source = open_rows(command);
  const std::string collection = command.given.required("COLLECTION");
  const std::vector<Row> rows = read_import(command.given);
  std::size_t done = 0;
  do {
    std::size_t end = done;
    for (std::size_t size = 0; end < rows.size() && size < batch_size;)
      size += sizeof(Row) + rows[end++].size();
    try {
      source->write(collection, std::span{rows}.subspan(done, end - done));
    } catch (const Error& error) {
      if (done == 0) throw;
      throw Error{error.what() + ("; the first " + counted(done, "row")) +
                  " are in, and importing again does no harm"};
    }
    done = end;
  } while (done < rows.size());
  console().print("imported " + counted(done, "row") + "\n");
}

}  // namespace sakia::impl::remote
