// The cluster's coordinators and workers, as the two ports need them. No clock, thread or socket.
#pragma once

#include "core/ids.hpp"
#include "net/etcd/view.hpp"
#include "net/peer/peer.hpp"

#include <deque>
#include <map>
#include <string>
#include <vector>

namespace sakia::impl {

class AddressBook {
 public:
  /// How many nodes that have left it remembers, to tell them from nodes that it has not seen yet.
  static constexpr std::size_t remembered = 1024;

  struct Entry {
    PeerId id;
    bool is_worker = false;
    Address control{};
    Address data{};
    std::string flaw{};  ///< What is wrong with its registration. Empty if nothing is.
  };

  /// Returns the nodes that have left.
  std::vector<NodeId> see(const ClusterView& view);

  [[nodiscard]] const std::map<NodeId, Entry>& entries() const { return entries_; }
  /// Null if it is not in the view.
  [[nodiscard]] const Entry* find(NodeId node) const;
  [[nodiscard]] bool has_left(NodeId node) const;

 private:
  std::map<NodeId, Entry> entries_;
  std::deque<NodeId> departed_;
};

}  // namespace sakia::impl
