#include "server/log/log_ring.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

std::size_t text_size(const LogLine& line) {
  return line.app.size() + line.function.size() + line.message.size();
}

bool matches(const LogLine& line, const LogQuery& query) {
  return (!query.request || line.request == query.request) && (!query.app || line.app == query.app);
}

}  // namespace

void LogRing::add(LogLine line) {
  line.number = ++newest_;
  bytes_ += text_size(line);
  lines_.push_back(std::move(line));
  while (lines_.size() > most_lines_ || bytes_ > most_bytes_) {
    bytes_ -= text_size(lines_.front());
    lines_.pop_front();
  }
}

LogPage LogRing::read(const LogQuery& query) const {
  LogPage page;
  if (!query.after) {
    for (auto line = lines_.rbegin(); line != lines_.rend(); ++line) {
      if (page.lines.size() == query.limit) break;
      if (matches(*line, query)) page.lines.push_back(*line);
    }
    std::ranges::reverse(page.lines);
    page.next = newest_;
    return page;
  }
  const std::uint64_t gone = newest_ - lines_.size();
  const std::uint64_t after = *query.after > newest_ ? 0 : *query.after;
  page.next = std::max(after, gone);
  page.dropped = page.next - after;
  for (; page.next < newest_ && page.lines.size() < query.limit; ++page.next) {
    const LogLine& line = lines_[page.next - gone];
    if (matches(line, query)) page.lines.push_back(line);
  }
  return page;
}

}  // namespace sakia::impl
