#pragma once

namespace sakia::impl {

/// How far a node is with its claim to an app or a partition.
enum class ClaimStage {
  held,
  closed,    ///< It is yet to be released.
  released,  ///< Or it was not taken.
};

}  // namespace sakia::impl
