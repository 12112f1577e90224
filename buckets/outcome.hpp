#pragma once

#include "buckets/store/object.hpp"
#include "core/ids.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

inline constexpr const char* cancelled_text = "the request was cancelled";

/// How a request ended. Its replies stay readable after the node has gone.
struct Outcome {
  enum class State { succeeded, failed, timed_out, cancelled };
  /// What became of a request that a node ran by itself for another node's app.
  enum class Loss : std::uint8_t {
    none,
    not_begun,  ///< It may be tried elsewhere.
    cut_off,    ///< It may have taken effect.
  };

  RequestId request;
  State state = State::succeeded;
  std::string error;               ///< Names the function or bucket and the cause.
  std::vector<ObjectPtr> replies;  ///< By key; empty unless it succeeded.
  /// Set if a cross-request trigger started it: 0 for the app's first firing, with no gaps.
  std::optional<std::uint64_t> firing;
  Loss loss = Loss::none;
};

}  // namespace sakia::impl
