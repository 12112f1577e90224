// Your own kind of sink. See docs/extending.md.
#pragma once

#include <sakia/connector.hpp>
#include <sakia/time.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

namespace sakia {

struct SinkObject {
  std::string_view bytes;
  std::string_view key{};
  std::optional<Time> event_time{};
  /// Tells it from the sink's other objects. It is the same whenever the object is given again.
  std::uint64_t id = 0;
};

/// The oldest objects that a sink has not counted as written. It is valid during the call.
struct SinkBatch {
  /// What the last write has returned, even with other settings. Empty at first.
  std::string_view position;
  std::span<const SinkObject> objects;
  /// So many of the first objects were given to a write that threw or was cut off by a crash, or
  /// may have been. The sink must find out which of them have arrived.
  std::size_t in_doubt = 0;
  /// A write that waits should throw once this asks for a stop.
  std::stop_token stop{};
};

struct SinkProgress {
  /// So many of the first objects are in the sink for good. Any others come again.
  std::size_t written = 0;
  /// Any text of up to 8 KiB. Sakia stores it, and erases those objects, before the next write.
  std::string position{};
};

/// Writes objects to the outside. It is made, called and destroyed on a thread of its own, and may
/// block. If a call throws, Sakia shows the error, and after a while makes the sink again.
///
/// One more is made and destroyed as an app is deployed or loaded, which a `UsageError` refuses. So
/// the constructor may check, but must neither change anything nor wait.
class SAKIA_API StreamSink {
 public:
  virtual ~StreamSink() = default;

  /// The first call may have no objects. A call may write none and return a new position, to have
  /// that stored first.
  virtual SinkProgress write(const SinkBatch& batch) = 0;
};

}  // namespace sakia
