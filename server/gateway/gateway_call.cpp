#include "server/gateway/gateway_call.hpp"

#include <sakia/error.hpp>

namespace sakia::impl {

Upstream NodeCaller::upstream_of(const Member& node) const {
  const auto address = node.addresses.find("calls");
  if (address == node.addresses.end()) throw Error{"it has no port for calls"};
  return {.address = parse_address(address->second),
          .tls = tls,
          .unreachable_after = std::chrono::seconds{5},
          .continue_time = std::nullopt};
}

std::string NodeCaller::fields_for(const Member& node) {
  return std::string{incarnation_field} + ": " + std::to_string(node.incarnation) + "\r\n";
}

const Member* find_member(const ClusterView& view, const Member& node) {
  const auto found = view.members.find(node.name);
  const bool is_there =
      found != view.members.end() && found->second.incarnation == node.incarnation;
  return is_there ? &found->second : nullptr;
}

const Member* find_member(const ClusterView& view, NodeId node) {
  for (const auto& [name, member] : view.members) {
    if (NodeId{member.incarnation} == node) return &member;
  }
  return nullptr;
}

const Member* find_holder(const ClusterView& view, const std::string& app, RequestId request) {
  const FollowerClaim* claim = view.follower_of(app, partition_of(request));
  return claim != nullptr ? find_member(view, NodeId{claim->incarnation}) : nullptr;
}

}  // namespace sakia::impl
