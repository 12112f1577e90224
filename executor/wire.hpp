// What goes through a channel's rings. Both ends are the same build on the same machine.
// Each message is a `FrameSize` and then that many bytes: plain structs and counted text.
#pragma once

#include <sakia/abi.h>
#include <sakia/time.hpp>
#include "buckets/store/segment.hpp"
#include "core/ids.hpp"
#include "executor/channel.hpp"

#include <cstdint>
#include <cstring>
#include <limits>
#include <string_view>
#include <type_traits>

namespace sakia::impl::wire {

using FrameSize = std::uint32_t;
using LeaseId = std::uint32_t;  ///< 0 is none.

inline constexpr std::uint32_t none = std::numeric_limits<std::uint32_t>::max();
inline constexpr std::size_t most_published_size = std::size_t{1} << 20;

/// Where an object's bytes are, and so what `ObjectHead::owner` is.
enum class Place : std::uint32_t {
  here,     ///< After the group.
  segment,  ///< To the executor: a `SegmentId`.
  input,    ///< To the node: counts through the inputs and then what the attempt has looked up.
  buffer,   ///< To the node: counts through the commit's `BufferEntry`s.
};

/// Followed by the key and the group.
struct ObjectHead {
  std::uint32_t key_size = 0;
  std::uint32_t group_size = 0;
  std::int64_t event_time = SAKIA_NO_EVENT_TIME;
  Place place = Place::here;
  std::uint32_t owner = 0;
  std::uint64_t offset = 0;  ///< From the segment's start.
  std::uint64_t size = 0;
};

/// The work ring's only message. Followed by the parameters (one text, itself of names and values
/// as texts), `Views` if the function has collections, and the inputs. With `none` as its function
/// it has none of those, and asks the suspended attempt with that ticket to stop.
struct Invoke {
  Ticket ticket = 0;
  RequestId request;
  std::uint64_t serial = 0;
  std::uint64_t hop = 0;
  std::uint32_t function = 0;
  std::uint32_t attempt = 0;
  std::uint64_t hop_budget = 0;
};

/// Followed by a `layout::Ref` for each of the function's collections.
struct Views {
  Time eventual_time;  ///< These two are as in `impl::Views`.
  Time strong_time;
  SegmentId segment{};
  std::uint32_t notes_reads = 0;
};

/// Starts each record. A question has one answer, which the executor waits for. A record is about
/// the running attempt, unless `select` has named another.
enum class Record : std::uint32_t {
  ready,      ///< Followed by a `FunctionIndex` for each `async` function in Python.
  commit,     ///< `Ending`, calls, `BufferEntry`s.
  failure,    ///< `Ending`, then the cause as text.
  release,    ///< `Release`.
  lease,      ///< Asks with `LeaseRequest`; `Granted` answers.
  get,        ///< Asks with a bucket's index and a key; an object answers.
  load,       ///< Asks with a bucket's name and a key; an object answers.
  segment,    ///< Asks with a `SegmentId`; `SegmentInfo` answers, and the socket has its file.
  printed,    ///< The attempt has ended, and has printed. An empty answer says that it is logged.
  publish,    ///< Followed by a partial result, as text. It has no answer.
  suspended,  ///< Followed by how long it has run, as a `Duration`. The next attempt may begin.
  /// Followed by the `Ticket` of a suspended attempt, or by 0 for the running one. It holds until
  /// the next, or until that attempt's end.
  select,
  // The rest are about no attempt.
  noticed,   ///< Followed by the `Ticket` of a suspended attempt that it has asked to stop.
  skipped,   ///< It has suspended attempts, and has passed over work that was taken back.
  declined,  ///< The next work cannot run beside its suspended attempts, and must be taken back.
};

struct Ending {
  Duration started{};  ///< Uptimes.
  Duration ended{};
  Duration cpu_time{};  ///< As in `report::Returned`.
  /// The attempt's leases end here, but for `kept_lease` from this offset on. Unless that is 0, it
  /// replaces the slab that the executor keeps between attempts.
  std::uint64_t kept_from = 0;
  LeaseId kept_lease = 0;
  std::uint32_t buffer_count = 0;
  std::uint32_t continued_with = none;  ///< The function that the executor runs next, in place.
  std::uint16_t fatal = 0;
  std::uint16_t retires = 0;  ///< The executor begins nothing more, and is to be killed.
};

enum class Verb : std::uint32_t {
  send,  ///< Followed by an object, as are the next two.
  persist,
  reply,
  expect,  ///< Followed by `Expect`.
  delay,   ///< Followed by a `Duration`, which is that of the next call, a send.
  call,    ///< Followed by `Child`. `Call::bucket` takes its result, or is `none`.
  read,    ///< Followed by a key as text, as are the next three. `Call::bucket` is a collection.
  scan,    ///< Then the end of the `KeyRange`, as text.
  erase,
  put,  ///< Then the value as text, and the ttl as a `Duration`, which is 0 for the collection's.
};

struct Call {
  Verb verb = Verb::send;
  std::uint32_t bucket = 0;
};

/// Followed by the group and the keys as texts, where it has them.
struct Expect {
  std::uint64_t count = 0;
  std::uint32_t has_group = 0;
  std::uint32_t has_keys = 0;
};

/// Followed by the app and the entry as texts, and the input. The app is empty if it is this one.
struct Child {
  std::uint32_t on_failure = none;
};

/// In the order of their creation. One that was not sent has size 0.
struct BufferEntry {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::uint64_t lease = 0;
};

/// Hands back the end of a lease early.
struct Release {
  std::uint64_t lease = 0;
  std::uint64_t from = 0;
};

/// Starts each answer.
enum class Answer : std::uint32_t {
  given,
  absent,
  refused,  ///< Followed by the reason as text.
};

struct LeaseRequest {
  std::uint64_t size = 0;
  std::uint64_t preferred = 0;  ///< For a slab.
};

struct Granted {
  LeaseId lease = 0;
  SegmentId segment{};
  Extent extent;
};

struct SegmentInfo {
  std::uint64_t size = 0;
  SegmentKind kind{};
  std::uint32_t unused = 0;
};

/// Appends a struct to anything with `append(data, size)`.
template <class Out, class T>
void put(Out& out, const T& value) {
  static_assert(std::has_unique_object_representations_v<T>, "padding would leak memory");
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <class Out>
void put_text(Out& out, std::string_view text) {
  put(out, static_cast<std::uint32_t>(text.size()));
  out.append(text.data(), text.size());
}

struct ObjectView {
  ObjectHead head;
  std::string_view key;
  std::string_view group;
  std::string_view bytes;  ///< For `Place::here`.
};

/// Sets the sizes of key and group.
template <class Out>
void put_object(Out& out, ObjectView object) {
  object.head.key_size = static_cast<std::uint32_t>(object.key.size());
  object.head.group_size = static_cast<std::uint32_t>(object.group.size());
  put(out, object.head);
  if (!object.key.empty()) out.append(object.key.data(), object.key.size());
  if (!object.group.empty()) out.append(object.group.data(), object.group.size());
  if (!object.bytes.empty()) out.append(object.bytes.data(), object.bytes.size());
}

/// Reads a message. Throws `ProtocolError` at its end.
class Reader {
 public:
  explicit Reader(std::string_view message) : rest_{message} {}

  [[nodiscard]] std::size_t left() const { return rest_.size(); }

  std::string_view bytes(std::uint64_t size) {
    need(size);
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  /// Takes the message's last bytes.
  std::string_view tail(std::uint64_t size) {
    need(size);
    const std::string_view taken = rest_.substr(rest_.size() - size);
    rest_.remove_suffix(size);
    return taken;
  }

  template <class T>
  T get() {
    T value;
    std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view text() { return bytes(get<std::uint32_t>()); }

  ObjectView object() {
    const auto head = get<ObjectHead>();
    return {head, bytes(head.key_size), bytes(head.group_size),
            bytes(head.place == Place::here ? head.size : 0)};
  }

 private:
  void need(std::uint64_t size) const {
    if (size > rest_.size()) throw ProtocolError{"a record is cut short"};
  }

  std::string_view rest_;
};

}  // namespace sakia::impl::wire
