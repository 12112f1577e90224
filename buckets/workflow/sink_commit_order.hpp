#pragma once

#include "buckets/workflow/active_requests.hpp"

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Has the batches of a source's partition reach sinks in the order in which they were read. A
/// commit that sends to a sink waits here while an older batch has work that can do so too. It has
/// had no effect yet, so a crash only runs it again. The source's limit on batches in flight also
/// limits what waits.
class SinkCommitOrder {
 public:
  /// Both must outlive it.
  SinkCommitOrder(const Plan& plan, const ActiveRequests& requests)
      : plan_{plan}, requests_{requests} {}

  /// For a request that starts, or goes on. `read` may be null.
  void add(RequestId request, const SourceRead* read);
  void remove(RequestId request);

  /// Returns true if it keeps the commit.
  bool hold(event::Committed& committed);
  /// A commit that it has kept, and that need wait no longer.
  std::optional<event::Committed> take();

 private:
  using Partition = std::pair<std::string, std::string>;

  [[nodiscard]] bool may_wait(const event::Committed& committed) const;
  [[nodiscard]] bool can_send(RequestId request) const;
  [[nodiscard]] bool is_next(RequestId request) const;

  const Plan& plan_;
  const ActiveRequests& requests_;
  std::map<RequestId, Partition> partitions_;
  std::map<Partition, std::vector<RequestId>> batches_;  ///< Oldest first.
  std::multimap<RequestId, event::Committed> held_;
};

}  // namespace sakia::impl
