// Answers that are put together from those of many nodes. No clock, thread or socket.
#pragma once

#include "actors/service/service.hpp"
#include "net/etcd/view.hpp"
#include "net/http/http_message.hpp"
#include "server/api/node_report.hpp"
#include "server/gateway/log_cursor.hpp"
#include "server/log/log_ring.hpp"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// What one round of questions has brought.
struct Findings {
  struct FromNode {
    Member node;
    int status = 0;    ///< 0 if it has not answered.
    std::string text;  ///< Its body, or else why there is none.
  };

  std::vector<FromNode> answers;
  std::vector<std::string> apps;  ///< Those that are deployed.
  bool is_last = false;
};

/// One thread at a time may use it.
class ClusterQuery {
 public:
  struct Pace {
    Duration answer_time;  ///< For a node.
    Duration pause;        ///< Between rounds.
    Duration patience;     ///< A round that ends after this is the last.
  };

  virtual ~ClusterQuery() = default;

  [[nodiscard]] virtual Pace pace() const = 0;
  /// What to GET from that node's `calls` port, if anything.
  [[nodiscard]] virtual std::optional<std::string> question_for(const Member& node,
                                                                const ClusterView& view) const = 0;
  /// None asks for another round, which the last must not. It may take a while.
  virtual std::optional<HttpResponse> conclude(const Findings& findings) = 0;
};

/// The nodes' figures and their sums. A node that does not answer is marked.
std::unique_ptr<ClusterQuery> query_status(NodeReport own);
/// These two wait until every app's coordinator has answered, since a part would look like all.
std::unique_ptr<ClusterQuery> query_apps();
std::unique_ptr<ClusterQuery> query_requests(RequestFilter filter);
/// `after` stands for that of the query.
std::unique_ptr<ClusterQuery> query_logs(LogQuery query, std::optional<LogCursor> after,
                                         Duration wait);

/// As `nodes` in a status has them.
std::vector<std::string> roles_of(const Member& node);

}  // namespace sakia::impl
