#pragma once

#include "actors/apps/records.hpp"
#include "net/http/http_server.hpp"
#include "server/api/node_report.hpp"

#include <cstdint>
#include <string>

namespace sakia::impl {

/// All that /metrics shows, at one moment.
struct Readings {
  ServerStatus status;
  Metrics metrics;
  HttpStatistics http;
  std::uint64_t unwritten_log_lines = 0;
  std::optional<GatewayCounts> gateway;
};

/// In the text format of Prometheus.
std::string format_metrics(const Readings& readings);

}  // namespace sakia::impl
