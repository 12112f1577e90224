// What is stored for a sink, and what is shown of it. See docs/internals/server.md.
#pragma once

#include "buckets/store/object.hpp"
#include "core/text.hpp"

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace sakia::impl {

/// The objects that one commit batch has for one sink, in order.
struct SinkObjects {
  auto fields() { return std::tie(sink, objects, first, origin); }
  [[nodiscard]] std::uint64_t end() const { return first + objects.size(); }

  std::string sink;
  std::vector<ObjectPtr> objects;
  // The coordinator sets these two.
  std::uint64_t first = 0;  ///< A sink's objects are numbered from 0, with no gap.
  /// With an object's number, it makes an ID that a server restored from a backup does not repeat.
  std::uint64_t origin = 0;
};

/// How far a sink has got. Storing it erases the objects before `written`.
struct SinkPosition {
  auto fields() { return std::tie(sink, kind, text, written); }

  std::string sink;
  std::string kind{};  ///< Of the sink that gave `text`.
  std::string text{};
  std::uint64_t written = 0;
};

struct StoredSink {
  SinkPosition position;
  std::vector<SinkObjects> backlog;  ///< The first may start before `position.written`.
};

struct SinkStatus {
  std::string name;
  std::string kind{};
  std::string bucket{};
  bool is_removed = false;  ///< The current version lacks it.
  std::uint64_t backlog_objects = 0;
  std::uint64_t backlog_bytes = 0;
  bool is_full = false;  ///< Its backlog holds sources and callers back.
  // Since the app started on this node.
  std::uint64_t written_objects = 0;
  std::uint64_t written_bytes = 0;
  std::uint64_t failures = 0;
  std::string error{};  ///< Of its last write.
};

/// Its backlog and its error, for messages.
inline std::string describe_backlog(const SinkStatus& sink) {
  return "the sink " + quote(sink.name) + " has not written " +
         counted(sink.backlog_objects, "object") + (sink.error.empty() ? "" : ": " + sink.error);
}

}  // namespace sakia::impl
