#pragma once

#include <sakia/time.hpp>
#include "core/route_claims.hpp"

#include <cstdint>
#include <map>
#include <string>

namespace sakia::impl {

/// What a node must know of an app or a partition that it has claimed, to keep it or to hand it
/// over.
struct OwnedAppState {
  std::map<std::uint64_t, std::string> versions;  ///< Hashes by number.
  bool is_empty = false;  ///< The app is not deployed, and no deploy is under way.
  bool has_side_effects = false;
  bool can_store = true;
  bool is_broken = false;  ///< It cannot be loaded.
  RouteClaims claims;
  bool repeats_by_method = true;
  /// What would fail if it closed now: deploys, and calls and puts that are not stored.
  std::uint64_t calls = 0;
  std::uint64_t requests = 0;
  bool is_spread = false;  ///< Followers would take its calls.

  // For a partition.
  bool is_deleted = false;
  bool has_news = false;      ///< Its home lacks some of its figures.
  std::uint64_t started = 0;  ///< It rises as requests start.
  Duration terms_end{};
};

}  // namespace sakia::impl
