// What neighbours in the tree tell each other under the policy `local`. Each link delivers in
// order, but for `Data`, which takes longer.
#pragma once

#include "placement/instance.hpp"

#include <map>
#include <variant>

namespace sakia::impl::placement {

/// The nodes that a message has passed, which its answer goes back through.
using Trail = std::vector<NodeIndex>;

/// Up, when it changes: how far below the sender the nearest replica is; `endless` if none.
struct Summary {
  CollectionIndex collection;
  double latency_ms;
};

/// Up, once an epoch: the demand of the sender's subtree, in calls a second.
struct Report {
  struct Rates {
    double all = 0;
    double unserved = 0;  ///< For lack of data in the subtree.
  };
  std::map<FunctionIndex, Rates> rates;
};

/// Down, once an epoch: what the receiver gets if it leaves things to the nodes above it.
struct Offer {
  /// Of a function that needs a leader.
  struct Writes {
    double rate = 0;    ///< In the whole tree.
    double detour = 0;  ///< What a leader on the sender, and not the root, adds to its load.
  };

  Path to_root;  ///< From the sender.
  double root_speed = 1;
  std::map<FunctionIndex, double> call_ms;  ///< From the sender on, where that beats the root.
  std::map<FunctionIndex, Writes> writes;
  std::map<CollectionIndex, double> leading_saves;  ///< The best leader above, against the root.
  CollectionSet held;                               ///< By the sender.
};

/// Asks for a copy. It goes toward the nearest replica.
struct Want {
  CollectionIndex collection;
  Trail trail{};
};

/// A collection's bytes, for the end of the trail. An evicted replica has none.
struct Data {
  CollectionIndex collection;
  Trail trail{};
};

/// Up, from a node that has a strong collection and would lead it better.
struct Claim {
  CollectionIndex collection;
  Trail trail{};
};

/// The leadership itself: down the trail of a claim, or with none, up to the next replica.
struct Lead {
  CollectionIndex collection;
  Trail trail{};
};

using Message = std::variant<Summary, Report, Offer, Want, Data, Claim, Lead>;

struct Envelope {
  NodeIndex to;
  Message message;
};

using Letters = std::vector<Envelope>;

}  // namespace sakia::impl::placement
