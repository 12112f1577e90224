// The objects in a pipeline's windows. Not part of the API.
//
// An object is a *run*: the format's version, the window's fingerprint, and entries in the order of
// their keys. An entry is two texts, a key and a value. A window merges its runs as it reads them,
// so it needs no memory for its keys.
//
// A value has those of these parts that its window uses:
//   - a session's first time, and its length;
//   - an aggregate;
//   - the shape of the aggregate's events, if they follow;
//   - events, each as a number and a text. The number is twice the time since the pane's start,
//     plus 1 on the right side of a join. It is negative for one carried from an earlier pane.
#pragma once

#include <sakia/detail/key_head.hpp>
#include <sakia/detail/stream/bytes.hpp>
#include <sakia/detail/stream/plan.hpp>
#include <sakia/error.hpp>
#include <sakia/function.hpp>
#include <sakia/object.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sakia::detail::stream {

inline constexpr std::uint64_t format_version = 1;

/// The start of the object's pane. 0 in arrival time.
inline Millis pane_of(const Object& run, const Windowing& window) {
  if (window.by_arrival) return 0;
  const auto time = run.event_time().value_or(Time{}).time_since_epoch();
  return round_down(std::chrono::floor<std::chrono::milliseconds>(time).count(), window.pane);
}

/// Sends entries, which come in the order of their keys, as one run or more.
class RunWriter {
 public:
  RunWriter(Context& ctx, const Step& window, std::string bucket)
      : ctx_{ctx}, fingerprint_{window.window.fingerprint}, bucket_{std::move(bucket)} {}

  /// Sends what it holds. The entries that follow go into objects with these labels.
  void begin(std::string_view group, EventTime time) {
    flush();
    group_ = group;
    time_ = time;
  }

  void add(std::string_view key, std::string_view value) {
    constexpr std::size_t object_size = 4 << 20;
    if (run_.empty()) {
      put_unsigned(run_, format_version);
      put_unsigned(run_, fingerprint_);
    }
    put_text(run_, key);
    put_text(run_, value);
    if (run_.size() >= object_size) flush();
  }

  void flush() {
    if (!run_.empty()) ctx_.send(bucket_, run_, {.group = group_, .event_time = time_});
    run_.clear();
  }

 private:
  Context& ctx_;
  std::uint32_t fingerprint_;
  std::string bucket_;
  std::string group_;
  EventTime time_;
  std::string run_;
};

/// Gives each key of some runs once, in order, with all its values.
class RunMerger {
 public:
  struct Part {
    std::string_view value;
    Millis pane;
  };

  /// Throws `Fatal` if other code wrote one of the runs.
  RunMerger(std::span<const Object> runs, const Step& window) {
    cursors_.reserve(runs.size());
    for (const Object& run : runs) {
      cursors_.push_back({entries_of(run, window), {}, {}, pane_of(run, window.window)});
      Place place{0, 0, static_cast<std::uint32_t>(cursors_.size() - 1)};
      if (advance(place)) heap_.push_back(place);
    }
    for (std::size_t at = heap_.size() / 2; at-- > 0;) sink(at);
  }

  /// Goes to the next key. False after the last.
  bool next() {
    if (heap_.empty()) return false;
    const Place first = heap_.front();
    key_ = cursors_[first.cursor].key;
    parts_.clear();
    do {
      const Cursor& cursor = cursors_[heap_.front().cursor];
      parts_.push_back({cursor.value, cursor.pane});
      if (!advance(heap_.front())) {
        heap_.front() = heap_.back();
        heap_.pop_back();
      }
      if (heap_.empty()) break;
      sink(0);
    } while (heap_.front().head == first.head && heap_.front().size == first.size &&
             (first.size <= head_size || cursors_[heap_.front().cursor].key == key_));
    return true;
  }

  [[nodiscard]] std::string_view key() const { return key_; }
  /// In the order of the runs.
  [[nodiscard]] std::span<const Part> parts() const { return parts_; }

 private:
  struct Cursor {
    std::string_view rest;
    std::string_view key;
    std::string_view value;
    Millis pane;
  };

  /// Enough of a cursor to compare it without reading its run, if its key is short.
  struct Place {
    std::uint64_t head;
    std::uint32_t size;  ///< Of the key, up to one more than a head's.
    std::uint32_t cursor;
  };

  static std::string_view entries_of(const Object& run, const Step& window) {
    std::string_view rest = run.text();
    const bool is_known = !rest.empty() && rest[0] == byte_of_zero + format_version;
    if (is_known && take_number(rest) == format_version &&
        take_number(rest) == window.window.fingerprint) {
      return rest;
    }
    throw Fatal{window.label + " holds partial results that " +
                (is_known ? "were stored with other types, window lengths, groups or version"
                          : "are not in this release's format") +
                "; drain the app before you deploy such a change"};
  }

  bool advance(Place& place) {
    Cursor& cursor = cursors_[place.cursor];
    if (cursor.rest.empty()) return false;
    cursor.key = take_text(cursor.rest);
    cursor.value = take_text(cursor.rest);
    place.head = head_of(cursor.key);
    place.size = static_cast<std::uint32_t>(std::min(cursor.key.size(), head_size + 1));
    return true;
  }

  [[nodiscard]] bool is_before(const Place& a, const Place& b) const {
    if (a.head != b.head) return a.head < b.head;
    if (a.size != b.size) return a.size < b.size;
    const int order =
        a.size <= head_size ? 0 : cursors_[a.cursor].key.compare(cursors_[b.cursor].key);
    return order != 0 ? order < 0 : a.cursor < b.cursor;
  }

  /// The standard heap cannot replace its top in one pass.
  void sink(std::size_t at) {
    const Place place = heap_[at];
    for (std::size_t child = 2 * at + 1; child < heap_.size(); child = 2 * at + 1) {
      if (child + 1 < heap_.size() && is_before(heap_[child + 1], heap_[child])) ++child;
      if (!is_before(heap_[child], place)) break;
      heap_[at] = heap_[child];
      at = child;
    }
    heap_[at] = place;
  }

  std::vector<Cursor> cursors_;
  std::vector<Place> heap_;
  std::string_view key_;
  std::vector<Part> parts_;
};

/// One of the events at the end of a value.
struct EventInRun {
  Millis time;
  bool is_right;
  std::string_view bytes;
};

inline void put_event(std::string& out, const EventInRun& event, Millis pane) {
  put_signed(out, 2 * (event.time - pane) + (event.is_right ? 1 : 0));
  put_text(out, event.bytes);
}

inline EventInRun take_event(std::string_view& in, Millis pane) {
  const std::int64_t number = take_signed(in);
  return {pane + (number >> 1), (number & 1) == 1, take_text(in)};
}

}  // namespace sakia::detail::stream
