#pragma once

#include <sakia/time.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// Where an object for an event-time trigger comes from, which decides what it means to the
/// watermark. An object of a plain call has none. The kinds from `holding` on are **notices**,
/// which the trigger hears with no object. It is stored, so new kinds go at the end.
struct Provenance {
  enum class Kind {
    window,     ///< The firing of the trigger `name` for the group `part`, from `start` to `end`.
    partition,  ///< The partition `part` of the source `name`.
    replay,     ///< A trigger with other settings has held it.
    holding,    ///< These `partitions` of the source `name` hold the watermark back.
    released,   ///< They no longer do.
    /// All that the trigger `name` sends for windows that end by `end` has arrived. Its other
    /// windows begin at `start` or later, if that is known. It has gone if `end` is `Time::max()`.
    progress,
    firings_ended,  ///< The trigger's own firings have ended, and their objects have arrived.
    /// A window downstream fires once the trigger gets to `end`. None waits if that is
    /// `Time::max()`.
    wanted,
    known,  ///< The source `name` has only these `partitions`, so no other holds.
  };

  [[nodiscard]] bool is_notice() const { return kind >= Kind::holding; }

  Kind kind = Kind::window;
  std::string name{};
  std::string part{};
  std::optional<Time> start{};
  Time end{};
  std::vector<std::string> partitions{};
};

using ProvenancePtr = std::shared_ptr<const Provenance>;

}  // namespace sakia::impl
