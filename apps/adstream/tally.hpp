// What the functions of the ad stream send each other. Times are milliseconds since 1970.
#pragma once

#include <sakia/value.hpp>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace adstream {

/// One sort of thing that could not be counted.
struct Reject {
  std::uint64_t count = 0;
  std::string first;
  std::string cause;  ///< Of the first, unless the sort says it all.

  void add(const Reject& more) {
    if (count == 0) std::tie(first, cause) = std::tie(more.first, more.cause);
    count += more.count;
  }

  MSGPACK_DEFINE(count, first, cause)
};

struct Rejects {
  Reject lines;  ///< Malformed.
  Reject ads;    ///< In no campaign.
  Reject types;  ///< Neither view, click nor purchase.

  void add(const Rejects& more) {
    lines.add(more.lines);
    ads.add(more.ads);
    types.add(more.types);
  }

  [[nodiscard]] bool empty() const { return lines.count + ads.count + types.count == 0; }

  MSGPACK_DEFINE(lines, ads, types)
};

/// The `view` events of some lines.
struct Views {
  struct View {
    std::int64_t time = 0;
    std::uint32_t ad_size = 0;

    MSGPACK_DEFINE(time, ad_size)
  };

  std::vector<View> views;
  std::string ads;  ///< Their IDs, end to end.
  Rejects rejects;

  MSGPACK_DEFINE(views, ads, rejects)
};

/// Views of one campaign in one window.
struct Count {
  std::int64_t window_start = 0;
  std::uint32_t campaign = 0;
  std::uint64_t views = 0;
  std::int64_t latest = 0;  ///< The highest event time among them.

  MSGPACK_DEFINE(window_start, campaign, views, latest)
};

struct Tally {
  std::vector<Count> counts;
  Rejects rejects;

  MSGPACK_DEFINE(counts, rejects)
};

/// Leaves one count for each window and campaign, in that order.
inline void combine(std::vector<Count>& counts) {
  const auto place = [](const Count& count) {
    return std::tie(count.window_start, count.campaign);
  };
  std::ranges::sort(counts, {}, place);
  std::size_t kept = 0;
  for (const Count& count : counts) {
    if (kept == 0 || place(counts[kept - 1]) != place(count)) {
      counts[kept++] = count;
      continue;
    }
    counts[kept - 1].views += count.views;
    counts[kept - 1].latest = std::max(counts[kept - 1].latest, count.latest);
  }
  counts.resize(kept);
}

}  // namespace adstream
