// Which functions of a plan use which collections.
#pragma once

#include "core/plan.hpp"

#include <set>

namespace sakia::impl {

/// Fills in what each function uses. Throws `UsageError` for an unknown collection, and for a
/// function with two strong ones.
void link_collections(Plan& plan);

/// Throws `UsageError` with the nearest valid name.
[[nodiscard]] CollectionIndex collection_named(const AppSpec& app, std::string_view name);

/// What a request may come to, from its first function on.
struct Footprint {
  std::set<FunctionIndex> functions;
  std::set<CollectionIndex> collections;
  std::set<CollectionIndex> strong;
  std::set<CollectionIndex> strong_written;
  bool crosses = false;  ///< It may send to a cross-request trigger.
};

[[nodiscard]] Footprint footprint_of(const Plan& plan, FunctionIndex entry);

}  // namespace sakia::impl
