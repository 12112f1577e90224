#pragma once

#include "core/histogram.hpp"

#include <cstdint>

namespace sakia::impl {

struct JournalMetrics {
  void operator+=(const JournalMetrics& other) {
    backlog_bytes += other.backlog_bytes;
    failed_commits += other.failed_commits;
    commit_time.add(other.commit_time);
  }

  std::uint64_t backlog_bytes = 0;
  std::uint64_t failed_commits = 0;
  Histogram commit_time;
};

}  // namespace sakia::impl
