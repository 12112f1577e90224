// A plan, for a person.
#pragma once

#include "placement/cost.hpp"

namespace sakia::impl::placement {

/// A table of the collections and one of the demand.
std::string plan_tables(const Instance& instance, const Plan& plan, const Score& score);

/// The nodes, each with its replicas.
std::string plan_tree(const Instance& instance, const Plan& plan, const Score& score);

/// With at most four digits that matter, and no exponent for a large one.
std::string figure(double number);

}  // namespace sakia::impl::placement
