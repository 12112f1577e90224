#pragma once

#include "actors/partitions/node_messages.hpp"
#include "actors/service/service.hpp"
#include "server/gateway/gateway_call.hpp"

#include <list>
#include <optional>
#include <string>
#include <string_view>

namespace sakia::impl {

inline constexpr std::string_view terms_path = "/node/terms";
inline constexpr std::string_view invitation_path = "/node/follow";

/// Makes the calls about partitions, to the `calls` ports of other nodes. It lives on the node's
/// loop, and is the service's way to its followers meanwhile.
class PartitionCaller final : public TermsCarrier {
 public:
  /// Of terms, and of a report.
  static constexpr std::size_t largest_body = 64 * limits::mib;

  /// `tls` is for the `calls` ports.
  PartitionCaller(Loop& loop, Service& service, const Directory& directory,
                  std::optional<TlsContext> tls);
  PartitionCaller(const PartitionCaller&) = delete;
  /// Open calls get no answer.
  ~PartitionCaller();

  void send_terms(NodeId to, std::string terms, Reply<std::string> reply) override;
  /// Asks the coordinators that have no partition of the app to follow it.
  void invite(const std::string& app);

  // For `OnLoop`.
  static void stop() {}
  [[nodiscard]] static bool has_stopped() { return true; }

 private:
  class Post;

  /// `node` is null if it has left.
  void post(const Member* node, std::string_view target, std::string body,
            Reply<std::string> reply);

  Service& service_;
  HttpClient client_;
  NodeCaller nodes_;
  std::list<Post> open_;
};

}  // namespace sakia::impl
