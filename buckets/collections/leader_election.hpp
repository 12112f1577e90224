#pragma once

#include "buckets/collections/notes.hpp"

#include <deque>
#include <optional>
#include <utility>

namespace sakia::impl {

/// Decides which engine may write to one strong collection. Engines lead in the order of their
/// claims, and a leader is recalled when another engine waits or another node should lead.
class LeaderElection {
 public:
  struct Writer {
    NodeId node{};
    ValidatorId validator{};
    friend bool operator==(const Writer&, const Writer&) = default;
  };

  void claim(Writer writer) { claims_.push_back(writer); }
  /// Drops its claim or its lead. Returns whether it was the leader.
  bool yield(Writer writer) {
    std::erase(claims_, writer);
    if (leader_ != writer) return false;
    leader_.reset();
    return true;
  }
  /// The same for all the writers on a node.
  void remove(NodeId node) {
    std::erase_if(claims_, [&](const Writer& one) { return one.node == node; });
    if (leader_ && leader_->node == node) leader_.reset();
  }

  /// Makes the oldest claim the leader. Needs `has_claims`, and no leader.
  Writer elect(Term term) {
    const Writer next = leader_.emplace(claims_.front());
    claims_.pop_front();
    last_leader = next.node;
    term_ = term;
    is_recalled_ = false;
    return next;
  }
  /// The leader's node, if the leader is to be recalled now. That happens once in a term.
  std::optional<NodeId> take_recall() {
    if (!leader_) return std::nullopt;
    const bool is_misplaced = preferred.value_or(leader_->node) != leader_->node;
    if ((!is_misplaced && claims_.empty()) || std::exchange(is_recalled_, true)) return {};
    return leader_->node;
  }

  [[nodiscard]] bool has_leader() const { return leader_.has_value(); }
  [[nodiscard]] bool has_claims() const { return !claims_.empty(); }
  [[nodiscard]] Term term() const { return term_; }

  std::optional<NodeId> preferred;  ///< Where placement wants the leader.
  NodeId last_leader{};             ///< The node that leads, or led last.

 private:
  std::optional<Writer> leader_;
  std::deque<Writer> claims_;
  Term term_{};
  bool is_recalled_ = false;
};

}  // namespace sakia::impl
