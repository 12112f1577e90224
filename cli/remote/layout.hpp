// Text for a person. Nothing that passes through here can control a terminal.
#pragma once

#include <sakia/time.hpp>
#include "client/json.hpp"

#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl::remote {

/// Rows of cells, each on one line, in columns that line up.
class Table {
 public:
  using Row = std::vector<std::string>;

  Table() = default;
  explicit Table(Row heading) { add(std::move(heading)); }

  void add(Row row);
  [[nodiscard]] std::string text(std::string_view indent = "") const;

 private:
  std::vector<Row> rows_;
  std::vector<std::size_t> widths_;
};

/// Each line of `text` with `indent` before it and a line break after it.
std::string indented(std::string_view text, std::string_view indent);

/// The start of its first line.
std::string gist(std::string_view text);

std::string number(const Json& count);

/// Such as "250us", "1.5s" and "3h 20m".
std::string roughly(Duration duration);
/// Such as "3m 5s ago" and "in 2s"; empty if there is no time.
std::string from_now(const Json& time);

}  // namespace sakia::impl::remote
