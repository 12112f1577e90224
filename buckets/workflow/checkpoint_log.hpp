#pragma once

#include "buckets/checkpoint.hpp"

#include <cstddef>
#include <cstdint>
#include <vector>

namespace sakia::impl {

/// A request's last checkpoint, as a whole one and the deltas since. Adding a delta takes constant
/// time, on average.
class CheckpointLog {
 public:
  /// A whole checkpoint replaces all before it. A delta that is not the next leaves the log empty,
  /// so that no request goes on from a state that it never had.
  void add(CheckpointPtr checkpoint);
  /// Null if it is empty. It takes time in proportion to the request, unless there are no deltas.
  [[nodiscard]] CheckpointPtr whole() const;

  /// The newest that was added, whole or not. Null if it is empty.
  [[nodiscard]] const Checkpoint* newest() const {
    return deltas_.empty() ? image_.get() : deltas_.back().get();
  }

 private:
  CheckpointPtr image_;
  std::vector<CheckpointPtr> deltas_;
  std::uint64_t last_number_ = 0;
  std::size_t most_deltas_ = 0;  ///< So many are merged into the image. Set with the first.
};

}  // namespace sakia::impl
