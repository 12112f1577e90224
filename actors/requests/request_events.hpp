#pragma once

#include "actors/partial_results.hpp"
#include "actors/requests/event_log.hpp"
#include "actors/requests/request_queries.hpp"
#include "core/limits.hpp"

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>

namespace sakia::impl {

/// Keeps what requests have published, in bounded memory, for those who follow them.
class RequestEvents {
 public:
  static constexpr std::uint64_t most_of_request = 16 * limits::mib;
  static constexpr std::uint64_t most_of_all = 256 * limits::mib;
  static constexpr std::size_t most_ended_requests = 10'000;

  RequestEvents(const ServiceContext& context, const AppTable& apps, LiveRequestTable& requests,
                RequestQueries& queries)
      : context_{context}, apps_{apps}, requests_{requests}, queries_{queries} {}

  /// For each publication, and from then on for each end of one of the request's attempts.
  void on_span(LiveRequest& request, const Span& span);
  /// As `Service::follow`.
  void follow(RequestId id, Reply<std::shared_ptr<EventLog>> reply);
  [[nodiscard]] bool has(RequestId id) const { return logs_.contains(id); }

  // For a request that has ended, and goes on at another shard.
  [[nodiscard]] std::optional<EventLog> copy_of(RequestId id) const;
  void forget(RequestId id) {
    if (has(id)) erase(id);
  }
  /// At that shard.
  void take_over(RequestId id, EventLog log);
  /// For a partition whose requests have left the table.
  void forget_all(PartitionId partition);

 private:
  using LogPtr = std::shared_ptr<EventLog>;
  struct Kept {
    LogPtr log;
    bool is_watched = false;  ///< Its request runs, and its end will be heard.
  };

  /// Makes it if need be.
  LogPtr log_of(const LiveRequest& request);
  void on_end(RequestId id, RequestState state);
  void make_room();
  void erase(RequestId id);

  const ServiceContext& context_;
  const AppTable& apps_;
  LiveRequestTable& requests_;
  RequestQueries& queries_;
  PartialResults attempts_;
  std::map<RequestId, Kept> logs_;
  std::deque<RequestId> ended_;  ///< Oldest first. Some have been retried since.
  std::uint64_t size_ = 0;
};

}  // namespace sakia::impl
