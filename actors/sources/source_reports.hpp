#pragma once

#include "actors/apps/served_app.hpp"

#include <vector>

namespace sakia::impl {

/// Of the current version's sources, with up to so many partitions each.
std::vector<SourceSummary> source_summaries(const ServedApp& app, std::size_t most_partitions);

}  // namespace sakia::impl
