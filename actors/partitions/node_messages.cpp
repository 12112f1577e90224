#include "actors/partitions/node_messages.hpp"

#include "actors/remote/message_fields.hpp"
#include "buckets/journal/encoding.hpp"

#include <tuple>
#include <utility>

namespace sakia::impl {

inline auto fields(TermsStamp& v) { return std::tie(v.epoch, v.number, v.acknowledged); }
inline auto fields(AdmittedLoad& v) { return std::tie(v.count, v.bytes); }
inline auto fields(RequestFilter& v) { return std::tie(v.app, v.state, v.limit, v.before); }
inline auto fields(NodeTerms& v) {
  return std::tie(v.partition, v.stamp, v.revision, v.is_deleted, v.takes_calls, v.versions,
                  v.elsewhere, v.question.wants_activity, v.question.list, v.releases, v.slots);
}
inline auto fields(Histogram& v) {
  return std::apply([&v](auto&... bucket) { return std::tie(v.sum, bucket...); }, v.buckets);
}
inline auto fields(RequestCounts& v) { return std::tie(v.succeeded, v.failed, v.cancelled); }
inline auto fields(EndKind& v) { return std::tie(v.version, v.entry, v.attribution); }
inline auto fields(Metrics::Function& v) {
  return std::tie(v.name, v.done, v.failed, v.attempt_time);
}
inline auto fields(Metrics::App& v) {
  return std::tie(v.overloads, v.requests, v.request_time, v.functions, v.starts.boot,
                  v.starts.ready, v.starts.user_code);
}

namespace {

constexpr std::uint64_t exchange_format = 1;

/// The second is the record, as it is stored.
using PackedTerms = std::pair<NodeTerms, std::string>;

struct PackedReport {
  auto fields() {
    return std::tie(active_requests, admitted, figures, ends, activity, listed, slots);
  }

  std::vector<std::pair<std::uint64_t, std::uint64_t>> active_requests;
  AdmittedLoad admitted;
  Metrics::App figures;
  std::vector<std::pair<EndKind, RequestCounts>> ends;
  std::vector<std::pair<std::uint64_t, AppActivity>> activity;
  std::vector<std::string> listed;
  SlotReport slots;
};

template <class T>
T unpack_exchanged(std::string_view bytes) {
  T value;
  if (Unpacker{{}}.unpack(bytes, exchange_format, value) == exchange_format) return value;
  throw Error{"a message about a partition is damaged, or is from another version of Sakia"};
}

}  // namespace

std::string encode(const NodeTerms& terms) {
  return Packer{}.pack(exchange_format, PackedTerms{terms, to_bytes(terms.record)}).bytes;
}

NodeTerms decode_terms(std::string_view bytes) {
  auto [terms, record] = unpack_exchanged<PackedTerms>(bytes);
  terms.record = unpack<StoredApp>(record);
  return terms;
}

std::string encode(FollowerReport report) {
  std::erase_if(report.figures.functions,
                [](const Metrics::Function& one) { return one.done + one.failed == 0; });
  PackedReport packed{{report.active_requests.begin(), report.active_requests.end()},
                      report.admitted,
                      std::move(report.figures),
                      {report.ends.begin(), report.ends.end()},
                      {report.activity.begin(), report.activity.end()},
                      {},
                      std::move(report.slots)};
  for (const RequestHead& head : report.listed) packed.listed.push_back(to_bytes(head));
  return Packer{}.pack(exchange_format, packed).bytes;
}

FollowerReport decode_report(std::string_view bytes) {
  auto packed = unpack_exchanged<PackedReport>(bytes);
  FollowerReport report;
  report.active_requests.insert(packed.active_requests.begin(), packed.active_requests.end());
  report.admitted = packed.admitted;
  report.slots = std::move(packed.slots);
  report.figures = std::move(packed.figures);
  report.ends.insert(packed.ends.begin(), packed.ends.end());
  report.activity.insert(packed.activity.begin(), packed.activity.end());
  for (const std::string& head : packed.listed) report.listed.push_back(unpack<RequestHead>(head));
  return report;
}

}  // namespace sakia::impl
