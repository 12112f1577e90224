#pragma once

#include "actors/coordinator/recorder.hpp"

#include <cstdint>

namespace sakia::impl {

/// On a server: gives the `Recorder` each child call of one run of a request, once.
class ChildHandover {
 public:
  /// The request runs again from a checkpoint, and its engine has heard no result.
  void restart() { told_ = 0; }
  /// `checkpoint` is stored, or else is the one that the request starts from.
  void tell(Recorder& recorder, const Checkpoint& checkpoint, const ChildCaller& caller);

  [[nodiscard]] bool has_told() const { return has_told_; }

 private:
  std::uint64_t told_ = 0;  ///< The highest number.
  bool has_told_ = false;
};

}  // namespace sakia::impl
