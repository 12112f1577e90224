// A request with its children, and theirs.
#pragma once

#include "cli/remote/commands.hpp"
#include "sdk/client/json.hpp"

#include <cstddef>
#include <cstdint>
#include <vector>

namespace sakia::impl::remote {

struct TreeMember {
  Json request;  ///< Its description or, if that has expired, what its parent knows of it.
  std::size_t depth = 0;
  std::uint64_t unlisted = 0;  ///< Of its children.
};

/// `root` and up to 200 of its descendants, the nearest first. Each is followed by its own.
std::vector<TreeMember> fetch_tree(CommandContext& command, const Json& root);

}  // namespace sakia::impl::remote
