#pragma once

#include <sakia/abi.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

namespace sakia::detail {

/// Appends up to `limit` rows to `rows`, in pages that double. After a failure, `rows` is not
/// whole.
inline sakia_status scan(const sakia_attempt& attempt, sakia_bytes collection, sakia_bytes prefix,
                         std::optional<sakia_bytes> after, std::size_t limit,
                         std::vector<sakia_object>& rows) {
  for (std::size_t page = 16;; page *= 2) {
    const std::size_t start = rows.size();
    std::size_t count = std::min(page, limit);
    rows.resize(start + count);
    const sakia_status status = attempt.calls->collection_scan(
        attempt.host, collection, prefix, after ? &*after : nullptr, rows.data() + start, &count);
    rows.resize(start + (status == SAKIA_OK ? count : 0));
    limit -= count;
    if (status != SAKIA_OK || count < page || limit == 0) return status;
    after = rows.back().key;
  }
}

}  // namespace sakia::detail
