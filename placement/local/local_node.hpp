#pragma once

#include "placement/local/rate_estimate.hpp"
#include "placement/local/view.hpp"

namespace sakia::impl::placement {

struct LocalSettings {
  double price_of_mb = 0;     ///< The latency, in ms a second, that a megabyte must save.
  bool weighs_routes = true;  ///< See `View::route`.
};

/// One node's part in the policy `local`. It takes events and adds to `out` what to send to its
/// parent and its children. The root starts with every collection and every leadership, and
/// keeps its replicas.
class LocalNode {
 public:
  LocalNode(const Catalog& catalog, Neighbourhood near, LocalSettings settings);

  [[nodiscard]] const View& view() const { return view_; }

  void set_price_of_mb(double price) { settings_.price_of_mb = price; }

  /// Tells the children where the root is.
  void start(Letters& out) const;
  /// Gives where the call goes: see `View::route`. `running_s` of the epoch are gone.
  NodeIndex on_call(FunctionIndex function, NodeIndex from, double running_s, Letters& out);
  void on_epoch_end(double epoch_s, Letters& out);
  void on_message(NodeIndex from, Message message, Letters& out);

 private:
  void receive(NodeIndex from, const Summary& summary, Letters& out);
  void receive(NodeIndex from, Report report, Letters& out);
  void receive(NodeIndex from, Offer offer, Letters& out);
  void receive(NodeIndex from, Want want, Letters& out);
  void receive(NodeIndex from, Data data, Letters& out);
  void receive(NodeIndex from, Claim claim, Letters& out);
  void receive(NodeIndex from, Lead lead, Letters& out);

  [[nodiscard]] bool keeps_all(const CollectionSet& collections) const;
  [[nodiscard]] double kept_mb() const;
  [[nodiscard]] double saved_ms(FunctionIndex function) const;
  [[nodiscard]] Wishes wishes_of_calls() const;
  /// Also updates `writes_`.
  void weigh_leaderships();
  void report_if_complete(Letters& out);
  void replan(Letters& out);
  void admit(FunctionIndex index, double rate, Letters& out);
  void keep(Shelf shelf, Letters& out);
  void set_held(CollectionIndex collection, bool is_held, Letters& out);
  void claim_ready(Letters& out) const;
  void make_offers(Letters& out) const;

  /// Of a strong collection whose writers it has heard of.
  struct Leadership {
    CollectionSet needs;
    double saves = 0;  ///< Against a leader on the root.
    double gain = 0;   ///< Against the best above.
  };

  const Catalog* catalog_;
  LocalSettings settings_;
  View view_;
  Shelf kept_;  ///< What it holds, and what is on its way. This always fits.

  RateEstimate lifetime_;  ///< Of a function that was never called.
  std::map<FunctionIndex, RateEstimate> own_calls_;
  std::map<NodeIndex, Report> reports_;
  std::set<NodeIndex> reported_;  ///< In this round.
  bool owes_report_ = false;
  /// Of its subtree. `unserved` is what reaches this node.
  std::map<FunctionIndex, Report::Rates> rates_;
  std::map<FunctionIndex, std::uint64_t> passed_;  ///< In this epoch.
  std::size_t weighed_ = 0;                        ///< In this epoch.
  std::map<FunctionIndex, Offer::Writes> writes_;
  std::map<CollectionIndex, Leadership> leaderships_;
};

/// What all the nodes of a tree hold. A leadership that is on its way is past the last node.
Placement placement_of(const Catalog& catalog, std::span<const LocalNode> nodes);

}  // namespace sakia::impl::placement
