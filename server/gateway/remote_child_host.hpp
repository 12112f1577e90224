#pragma once

#include "actors/requests/child_host.hpp"
#include "actors/service/service.hpp"
#include "net/http/responder.hpp"
#include "server/api/api.hpp"
#include "server/api/query.hpp"
#include "server/gateway/gateway_call.hpp"

#include <cstddef>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <string>

namespace sakia::impl {

/// Runs child requests at their apps' homes, through the `calls` ports of those nodes. It
/// lives on the node's loop, and is the service's way to other nodes meanwhile.
class RemoteChildHost final : public ChildHost {
 public:
  /// `tls` is for the `calls` ports.
  RemoteChildHost(Loop& loop, Service& service, const Directory& directory,
                  std::optional<TlsContext> tls);
  RemoteChildHost(const RemoteChildHost&) = delete;
  /// Open calls get no answer.
  ~RemoteChildHost();

  void start(const ChildStart& start, Reply<RequestId> reply) override;
  void find(const ChildStart& start, Reply<RequestId> reply) override;
  void find_caller(RequestId parent, Reply<RequestId> reply) override;
  void result(const std::string& app, RequestId id, bool may_wait,
              Reply<RequestResult> reply) override;
  void cancel(const std::string& app, RequestId id, Reply<Done> reply) override;

  // For `OnLoop`.
  static void stop() {}
  [[nodiscard]] static bool has_stopped() { return true; }

 private:
  /// At most so many calls are open, and half of those wait at the other node. The rest of the
  /// children are asked about again and again, so that any number can run at once.
  static constexpr std::size_t most_open = 256;

  struct Question {
    std::string app;
    const char* method = "GET";
    std::string target;
    ObjectPtr body{};
    bool may_wait = false;
    /// Also a call that starts or cancels a request is answered with its ID and state.
    Reply<RequestResult> reply{};
    std::optional<RequestId> about{};  ///< The holder of that is asked before the home.
  };
  class Exchange;

  void ask(Question question);
  /// With no `input`, it only finds the child.
  void ask_for_child(const ChildStart& start, ObjectPtr input, Reply<RequestId> reply);
  void open_queued();

  Service& service_;
  HttpClient client_;
  NodeCaller nodes_;
  std::deque<Question> queued_;
  std::list<Exchange> open_;
  std::size_t waiting_ = 0;
  bool is_opening_ = false;
};

/// The other side of `RemoteChildHost::start`, `find` and `find_caller`. Throws `UsageError` for a
/// wrong call.
void serve_child_start(Service& service, std::string_view query, const HttpRequest& request,
                       const Responder& responder);

/// Set for a call of `RemoteChildHost::find_caller`.
std::optional<RequestId> parent_asked_for(const FoundRoute& found, const HttpRequest& request);

inline constexpr std::string_view child_start_path = "/node/children";

}  // namespace sakia::impl
