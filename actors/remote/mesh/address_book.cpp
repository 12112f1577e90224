#include "actors/remote/mesh/address_book.hpp"

#include <sakia/error.hpp>
#include "core/log.hpp"
#include "core/text.hpp"
#include "net/peer/security.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

Address registered_port(const Member& member, const std::string& port) {
  const auto found = member.addresses.find(port);
  if (found == member.addresses.end()) throw UsageError{"it has no " + port + " port"};
  Address address = parse_address(found->second);
  static_cast<void>(NumericAddress{address});
  return address;
}

AddressBook::Entry entry_of_member(const Member& member) {
  AddressBook::Entry entry{{member.name, member.incarnation}, member.is_worker};
  try {
    check_node_name(member.name);
    entry.control = registered_port(member, "control");
    entry.data = registered_port(member, "data");
  } catch (const UsageError& error) {
    entry.flaw = std::string{"its registration is wrong: "} + error.what();
  }
  return entry;
}

}  // namespace

std::vector<NodeId> AddressBook::see(const ClusterView& view) {
  const auto before = std::exchange(entries_, {});
  for (const auto& [name, member] : view.members) {
    if (!member.is_coordinator && !member.is_worker) continue;
    const NodeId node{member.incarnation};
    const Entry& entry = entries_[node] = entry_of_member(member);
    if (!entry.flaw.empty() && !before.contains(node)) {
      log(LogLevel::warn, "no link to the node " + quote(name) + ": " + entry.flaw);
    }
  }
  std::vector<NodeId> left;
  for (const auto& [node, entry] : before) {
    if (entries_.contains(node)) continue;
    left.push_back(node);
    departed_.push_back(node);
    if (departed_.size() > remembered) departed_.pop_front();
  }
  return left;
}

const AddressBook::Entry* AddressBook::find(NodeId node) const {
  const auto found = entries_.find(node);
  return found == entries_.end() ? nullptr : &found->second;
}

bool AddressBook::has_left(NodeId node) const {
  return !entries_.contains(node) &&
         std::find(departed_.begin(), departed_.end(), node) != departed_.end();
}

}  // namespace sakia::impl
