#include "cli/table.hpp"

#include "core/text.hpp"

#include <algorithm>
#include <bit>

namespace sakia::impl {
namespace {

std::size_t characters_in(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return std::countl_one(byte) != 1; });
}

}  // namespace

void Table::add(Row row) {
  while (!row.empty() && row.back().empty()) row.pop_back();
  widths_.resize(std::max(widths_.size(), row.size()));
  for (std::size_t i = 0; i < row.size(); ++i) {
    row[i] = one_line(row[i]);
    widths_[i] = std::max(widths_[i], characters_in(row[i]));
  }
  rows_.push_back(std::move(row));
}

std::string Table::text(std::string_view indent) const {
  std::string text;
  for (const Row& row : rows_) {
    text += indent;
    for (std::size_t i = 0; i < row.size(); ++i) {
      text += row[i];
      if (i + 1 < row.size()) text.append(widths_[i] - characters_in(row[i]) + 2, ' ');
    }
    text += '\n';
  }
  return text;
}

}  // namespace sakia::impl
