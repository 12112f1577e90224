#include "server/api/metrics.hpp"

#include "core/file.hpp"

#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <ctime>
#include <limits>
#include <sstream>

namespace sakia::impl {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

double in_seconds(Duration duration) { return std::chrono::duration<double>{duration}.count(); }

/// Values go to the family that was begun last.
class Page {
 public:
  Page& counter(const char* name, const char* help) {
    return begin(name, help, MetricType::Counter);
  }
  Page& gauge(const char* name, const char* help) { return begin(name, help, MetricType::Gauge); }
  Page& histogram(const char* name, const char* help) {
    return begin(name, help, MetricType::Histogram);
  }

  template <class Number>
  void add(Number value, Labels labels = {}) {
    ClientMetric& metric = next(std::move(labels));
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
  }

  void add(const Histogram& histogram, Labels labels = {}) {
    ClientMetric::Histogram& out = next(std::move(labels)).histogram;
    out.sample_sum = in_seconds(histogram.sum);
    for (std::size_t i = 0; i < histogram.buckets.size(); ++i) {
      const bool is_last = i == Histogram::bounds.size();
      out.sample_count += histogram.buckets.at(i);
      out.bucket.push_back({out.sample_count, is_last ? std::numeric_limits<double>::infinity()
                                                      : Histogram::bounds.at(i)});
    }
  }

  [[nodiscard]] std::string text() const {
    return prometheus::TextSerializer{}.Serialize(families_);
  }

 private:
  Page& begin(const char* name, const char* help, MetricType type) {
    families_.push_back({name, help, type, {}});
    return *this;
  }

  ClientMetric& next(Labels labels) {
    ClientMetric& metric = families_.back().metric.emplace_back();
    metric.label = std::move(labels);
    return metric;
  }

  std::vector<prometheus::MetricFamily> families_;
};

void add_requests(Page& page, const std::vector<Metrics::App>& apps) {
  page.counter("sakia_requests_total", "Requests that have ended.");
  for (const Metrics::App& app : apps) {
    page.add(app.requests.succeeded, {{"app", app.name}, {"state", "succeeded"}});
    page.add(app.requests.failed, {{"app", app.name}, {"state", "failed"}});
    page.add(app.requests.cancelled, {{"app", app.name}, {"state", "cancelled"}});
  }
  page.gauge("sakia_requests_active", "Requests that have not ended.");
  for (const Metrics::App& app : apps) page.add(app.active_requests, {{"app", app.name}});
  page.counter("sakia_overloads_total", "Calls that were refused with 429.");
  for (const Metrics::App& app : apps) page.add(app.overloads, {{"app", app.name}});
  page.histogram("sakia_request_duration_seconds", "From the start of a request to its end.");
  for (const Metrics::App& app : apps) page.add(app.request_time, {{"app", app.name}});
}

void add_attempts(Page& page, const std::vector<Metrics::App>& apps) {
  page.counter("sakia_attempts_total", "Attempts that have ended.");
  for (const Metrics::App& app : apps) {
    for (const Metrics::Function& one : app.functions) {
      page.add(one.done, {{"app", app.name}, {"function", one.name}, {"outcome", "done"}});
      page.add(one.failed, {{"app", app.name}, {"function", one.name}, {"outcome", "failed"}});
    }
  }
  page.histogram("sakia_attempt_duration_seconds", "How long attempts ran.");
  for (const Metrics::App& app : apps) {
    for (const Metrics::Function& one : app.functions) {
      page.add(one.attempt_time, {{"app", app.name}, {"function", one.name}});
    }
  }
}

void add_services(Page& page, const std::vector<Metrics::App>& apps) {
  page.histogram("sakia_boot_duration_seconds", "From no process to initialised code.");
  for (const Metrics::App& app : apps) page.add(app.starts.boot, {{"app", app.name}});
  page.histogram("sakia_time_to_ready_seconds", "From the wish for an executor until it can work.");
  for (const Metrics::App& app : apps) page.add(app.starts.ready, {{"app", app.name}});
  page.histogram("sakia_time_to_user_code_seconds", "From a request's start to its first attempt.");
  for (const Metrics::App& app : apps) page.add(app.starts.user_code, {{"app", app.name}});
  page.counter("sakia_rollbacks_total", "Versions that were rolled back for their errors.");
  for (const Metrics::App& app : apps) page.add(app.rollbacks, {{"app", app.name}});
}

void add_streams(Page& page, const std::vector<Metrics::App>& apps) {
  page.gauge("sakia_trigger_watermark_seconds", "An event-time trigger's, since the Unix epoch.");
  for (const Metrics::App& app : apps) {
    for (const Watermark& one : app.watermarks) {
      if (!one.time) continue;
      page.add(in_seconds(one.time->time_since_epoch()),
               {{"app", app.name}, {"trigger", one.trigger}});
    }
  }
  page.counter("sakia_trigger_late_objects_total",
               "Objects that came after their windows had closed.");
  for (const Metrics::App& app : apps) {
    for (const Watermark& one : app.watermarks) {
      page.add(one.late_objects, {{"app", app.name}, {"trigger", one.trigger}});
    }
  }
  page.gauge("sakia_late_kept_bytes",
             "What late objects and set-aside records take of their app's late_quota.");
  for (const Metrics::App& app : apps) page.add(app.late_size, {{"app", app.name}});
}

void add_sources(Page& page, const std::vector<Metrics::App>& apps) {
  const auto add_each = [&](const auto& value_of) {
    for (const Metrics::App& app : apps) {
      for (const SourceSummary& one : app.sources) {
        page.add(value_of(one), {{"app", app.name}, {"source", one.name}});
      }
    }
  };
  page.gauge("sakia_source_lag", "What a source has yet to read: bytes of files, or records.");
  add_each([](const SourceSummary& one) { return one.status.lag; });
  page.gauge("sakia_source_offset", "The sum of the offsets of a source's partitions.");
  add_each([](const SourceSummary& one) { return one.status.offset; });
  page.counter("sakia_source_set_aside_total", "Records and batches that have failed for good.");
  add_each([](const SourceSummary& one) { return one.set_aside; });
  page.gauge("sakia_source_failing", "1 while a source or one of its partitions has an error.");
  add_each([](const SourceSummary& one) { return !one.status.error.empty(); });
  page.gauge("sakia_source_waiting", "1 while its app keeps a source from reading.");
  add_each([](const SourceSummary& one) { return !one.waits_for.empty(); });
}

void add_sinks(Page& page, const std::vector<Metrics::App>& apps) {
  const auto add_each = [&](const auto& value_of) {
    for (const Metrics::App& app : apps) {
      for (const SinkStatus& one : app.sinks) {
        page.add(value_of(one), {{"app", app.name}, {"sink", one.name}});
      }
    }
  };
  page.gauge("sakia_sink_backlog_objects", "What a sink has yet to write.");
  add_each([](const SinkStatus& one) { return one.backlog_objects; });
  page.gauge("sakia_sink_backlog_bytes", "The size of those objects.");
  add_each([](const SinkStatus& one) { return one.backlog_bytes; });
  page.counter("sakia_sink_written_objects_total", "What a sink has written.");
  add_each([](const SinkStatus& one) { return one.written_objects; });
  page.counter("sakia_sink_written_bytes_total", "The size of those objects.");
  add_each([](const SinkStatus& one) { return one.written_bytes; });
  page.counter("sakia_sink_failures_total", "Writes that have failed, and were tried again.");
  add_each([](const SinkStatus& one) { return one.failures; });
  page.gauge("sakia_sink_failing", "1 while a sink's last write has failed.");
  add_each([](const SinkStatus& one) { return !one.error.empty(); });
}

void add_node(Page& page, const Status& node) {
  page.gauge("sakia_invocations_queued", "Invocations that wait to run.")
      .add(node.invocations_queued);
  page.gauge("sakia_invocations_running", "Invocations that run.").add(node.invocations_running);
  page.counter("sakia_lost_executors_total", "Executors that died or were killed.")
      .add(node.lost_executors);
  page.gauge("sakia_store_size_bytes", "The most that objects may take in memory.")
      .add(node.store_size);
  page.gauge("sakia_store_used_bytes", "What objects take in memory.").add(node.used_bytes);
  page.gauge("sakia_store_spilled_bytes", "What objects take in spill files.")
      .add(node.spilled_bytes);
  page.gauge("sakia_store_objects", "Live objects.").add(node.objects);
}

void add_journal(Page& page, const JournalMetrics& journal) {
  page.gauge("sakia_journal_backlog_bytes", "What waits to be stored.").add(journal.backlog_bytes);
  page.counter("sakia_journal_failures_total", "Commits that failed.").add(journal.failed_commits);
  page.histogram("sakia_journal_commit_duration_seconds", "How long commits to disk took.")
      .add(journal.commit_time);
}

void add_cluster(Page& page, const ClusterCounts& counts) {
  page.gauge("sakia_cluster_guest_requests", "Requests that live here for other coordinators.")
      .add(counts.guest_requests);
  page.gauge("sakia_cluster_guest_invocations", "Invocations that are here for other nodes.")
      .add(counts.guest_invocations);
  page.gauge("sakia_cluster_kept_objects",
             "Objects kept here because other nodes may still fetch them.")
      .add(counts.kept_objects);
  page.counter("sakia_cluster_placed_requests_total", "Requests that were placed on other nodes.")
      .add(counts.placed_requests);
  page.counter("sakia_cluster_forwarded_invocations_total", "Invocations sent to other nodes.")
      .add(counts.forwarded_invocations);
  page.counter("sakia_cluster_fetched_bytes_total", "What was fetched from other nodes.")
      .add(counts.fetched_bytes);
  page.counter("sakia_cluster_overflowed_bytes_total", "What overflowed to PostgreSQL.")
      .add(counts.overflowed_bytes);
  page.counter("sakia_cluster_resumptions_total", "Restarts after a node or an object was lost.")
      .add(counts.resumptions);
  page.counter("sakia_cluster_opened_breakers_total", "Times that a failing worker was shut out.")
      .add(counts.opened_breakers);
}

void add_gateway(Page& page, const GatewayCounts& counts) {
  page.counter("sakia_gateway_passed_calls_total", "Calls that were for another coordinator.")
      .add(counts.passed);
  page.counter("sakia_gateway_held_calls_total", "Of those, the ones that were held for a while.")
      .add(counts.held);
  page.counter("sakia_gateway_failed_calls_total", "Of those, the ones that it gave up with 503.")
      .add(counts.failed);
}

void add_process(Page& page, Time started_at) {
  std::uint64_t pages = 0;
  std::istringstream{read_file("/proc/self/statm")} >> pages >> pages;
  page.gauge("process_resident_memory_bytes", "Of the node, without its executors.")
      .add(pages * ::getpagesize());
  page.counter("process_cpu_seconds_total", "Of the node, without its executors.")
      .add(static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  page.gauge("process_start_time_seconds", "Since the Unix epoch.")
      .add(in_seconds(started_at.time_since_epoch()));
}

}  // namespace

std::string format_metrics(const Readings& readings) {
  Page page;
  page.gauge("sakia_build_info", "Always 1.").add(1, {{"version", SAKIA_VERSION}});
  add_requests(page, readings.metrics.apps);
  add_attempts(page, readings.metrics.apps);
  add_services(page, readings.metrics.apps);
  add_streams(page, readings.metrics.apps);
  add_sources(page, readings.metrics.apps);
  add_sinks(page, readings.metrics.apps);
  add_node(page, readings.status.node);
  add_journal(page, readings.metrics.journal);
  if (readings.status.cluster) add_cluster(page, *readings.status.cluster);
  if (readings.gateway) add_gateway(page, *readings.gateway);
  page.gauge("sakia_http_connections", "Open connections.").add(readings.http.connections);
  page.counter("sakia_http_responses_total", "Responses, by their status.");
  for (const auto& [status, count] : readings.http.responses) {
    page.add(count, {{"code", std::to_string(status)}});
  }
  page.counter("sakia_log_unwritten_lines_total", "Lines that standard error did not take.")
      .add(readings.unwritten_log_lines);
  add_process(page, readings.status.started_at);
  return page.text();
}

}  // namespace sakia::impl
