#include "buckets/collections/eventual_log.hpp"

namespace sakia::impl {

void EventualLog::load(const RowTable& stored, Time now) {
  for (Row& row : stored.erased()) tombstones_.emplace_back(now, std::move(row));
}

void EventualLog::begin_storing(std::vector<Row>& rows, const RowTable& stored) {
  std::erase_if(rows, [&](const Row& row) { return !stored.is_news(row); });
  // A row that loses to one on its way must not count as stored before that one is.
  for (Row& row : rows) {
    Row& latest = storing_[row.key];
    latest.order() < row.order() ? latest = row : row = latest;
  }
}

void EventualLog::add_removals(std::vector<Row>& rows) {
  // A write takes along as many removals as it has rows, and so many more.
  constexpr std::size_t extra = 10'000;
  for (const Row& row : rows) reclaimed_.erase(row.key);
  for (std::size_t left = rows.size() + extra; left > 0 && !reclaimed_.empty(); --left) {
    rows.push_back({std::move(reclaimed_.extract(reclaimed_.begin()).value())});
  }
}

void EventualLog::end_storing(const std::vector<Row>& rows, bool is_stored, Time now) {
  for (const Row& row : rows) {
    const auto found = storing_.find(row.key);
    if (found != storing_.end() && found->second.order() == row.order()) storing_.erase(found);
    if (is_stored && !row.value) tombstones_.emplace_back(now, row);
  }
}

std::vector<Row> EventualLog::reclaim(const RowTable& stored, Time horizon) {
  std::vector<Row> rows;
  for (; !tombstones_.empty() && tombstones_.front().first < horizon; tombstones_.pop_front()) {
    Row& row = tombstones_.front().second;
    if (stored.stamp_of(row.key) != row.stamp || storing_.contains(row.key)) continue;
    reclaimed_.insert(row.key);
    rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace sakia::impl
