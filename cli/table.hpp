#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Rows of cells, each on one line, in columns that line up. No cell can control a terminal.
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

}  // namespace sakia::impl
