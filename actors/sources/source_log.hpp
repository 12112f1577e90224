#pragma once

#include "actors/connectors/source_step.hpp"

#include <deque>
#include <vector>

namespace sakia::impl {

/// One source's steps whose positions are not stored yet. A batch starts with nothing stored, since
/// it can be read again. Once anything of it is stored, so is its position, and with that each
/// older batch that still runs. So the stored position always parts what is in the store or done
/// from what has had no effect. It has no clock or thread.
class SourceLog {
 public:
  /// What must go into one write.
  struct Write {
    PositionChanges positions;
    std::vector<CheckpointPtr> batches;  ///< The first checkpoints of those that still run.
  };

  explicit SourceLog(SourcePositions stored = {}) : positions_{std::move(stored)} {}

  /// `first` is that of the step's request, or null if it has none.
  void add(CheckpointPtr first, PositionChanges positions);
  /// The request has ended with nothing to store. These two ignore one that it does not have.
  void on_done(RequestId request) { settle(request, false); }
  /// The next write has a checkpoint of the request, its failure or an effect of it.
  void on_storing(RequestId request) { settle(request, true); }

  [[nodiscard]] bool has_write() const;
  Write take_write();

  /// After all its steps.
  [[nodiscard]] const SourcePositions& positions() const { return positions_; }
  [[nodiscard]] std::size_t size() const { return steps_.size(); }

 private:
  struct Step {
    CheckpointPtr first;  ///< Null once it is done, or is about to be stored.
    PositionChanges positions;
    bool is_due = false;  ///< The next write must have its positions.
  };

  void settle(RequestId request, bool is_due);
  /// Joins it to the one before, if neither has a request.
  void merge(std::size_t index);

  SourcePositions positions_;
  std::deque<Step> steps_;
};

}  // namespace sakia::impl
