// The objects format: for each object the msgpack array [key, group, event time or nil, size], and
// then its bytes. This header needs no library, so that clients can use it too.
#pragma once

#include <sakia/error.hpp>
#include <sakia/time.hpp>
#include "core/limits.hpp"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace sakia::impl {

inline constexpr std::string_view objects_media_type = "application/vnd.sakia.objects";

struct ObjectHead {
  std::string key;
  std::string group;
  std::optional<Time> event_time;
  std::optional<std::uint64_t> size;  ///< Always known in the objects format.

  friend bool operator==(const ObjectHead&, const ObjectHead&) = default;
};

/// Hears the objects of a body as their bytes arrive.
class ObjectSink {
 public:
  virtual void begin_object(ObjectHead head) = 0;
  virtual void append(std::string_view bytes) = 0;
  virtual void end_object() = 0;

 protected:
  ~ObjectSink() = default;
};

/// What precedes an object's bytes.
inline std::string encode_object_head(std::string_view key, std::string_view group,
                                      std::optional<Time> event_time, std::uint64_t size) {
  std::string out{"\x94"};
  const auto number = [&out](char tag, std::uint64_t value, int width) {
    out += tag;
    while (width-- > 0) out += static_cast<char>(value >> (8 * width));
  };
  for (const std::string_view text : {key, group}) {
    text.size() <= 0xff ? number('\xc4', text.size(), 1) : number('\xc6', text.size(), 4);
    out += text;
  }
  event_time ? number('\xd3', event_time->time_since_epoch().count(), 8) : number('\xc0', 0, 0);
  size <= 0xffff ? number('\xcd', size, 2) : number('\xcf', size, 8);
  return out;
}

/// Reads the objects format from pieces of any size. Its calls throw `UsageError` if it is
/// malformed, and pass on what the sink throws.
class ObjectStreamParser {
 public:
  explicit ObjectStreamParser(ObjectSink& sink) : sink_{sink} {}

  void feed(std::string_view bytes) {
    while (!bytes.empty()) {
      if (left_ == 0) {
        if (!take_head(bytes)) return;
      } else {
        const std::string_view part = bytes.substr(0, left_);
        bytes.remove_prefix(part.size());
        left_ -= part.size();
        sink_.append(part);
      }
      if (left_ == 0) sink_.end_object();
    }
  }

  void finish() const {
    if (left_ > 0 || !head_.empty()) refuse("is cut short");
  }

 private:
  /// Reads from the start of `head_`. Past its end it gives zeros, and counts what it lacks.
  struct Cursor {
    std::string_view rest;
    std::size_t lacking = 0;

    std::string_view take(std::size_t size) {
      if (lacking == 0 && size > rest.size()) lacking = size - rest.size();
      if (lacking > 0) return {};
      const std::string_view part = rest.substr(0, size);
      rest.remove_prefix(size);
      return part;
    }
    std::uint64_t number(std::size_t width) {
      std::uint64_t value = 0;
      for (const char byte : take(width)) value = value << 8 | static_cast<unsigned char>(byte);
      return value;
    }
  };

  [[noreturn]] void refuse(const std::string& fault) const {
    throw UsageError{"object " + std::to_string(count_ + (left_ == 0 ? 1 : 0)) + " of the body " +
                     fault + "; each is a msgpack array [key, group, event time or nil, size], " +
                     "followed by that many bytes"};
  }

  bool take_head(std::string_view& bytes) {
    for (;;) {
      const std::string_view part = bytes.substr(0, lacking_);
      head_ += part;
      bytes.remove_prefix(part.size());
      if ((lacking_ -= part.size()) > 0) return false;
      Cursor in{head_};
      ObjectHead head = read_head(in);
      lacking_ = std::max<std::size_t>(in.lacking, 1);
      if (in.lacking > 0) continue;
      head_.clear();
      left_ = *head.size;
      ++count_;
      sink_.begin_object(std::move(head));
      return true;
    }
  }

  ObjectHead read_head(Cursor& in) const {
    const auto tag = in.number(1);
    const auto length = tag == 0xdc ? in.number(2) : tag == 0xdd ? in.number(4) : tag - 0x90;
    if (in.lacking == 0 && length != 4) refuse("does not start with an array of four");
    const std::string_view key = read_text(in, "key");
    const std::string_view group = read_text(in, "group");
    const auto time = read_integer(in, "an event time");
    const auto size = read_integer(in, "a size");
    if (in.lacking > 0) return {};
    if (!size || *size < 0) refuse("has a size that is nil or negative");
    ObjectHead head{std::string{key}, std::string{group}, std::nullopt, *size};
    if (time) head.event_time = Time{Duration{*time}};
    return head;
  }

  std::string_view read_text(Cursor& in, const std::string& what) const {
    const auto tag = in.number(1);
    std::uint64_t size = 0;
    if (tag >= 0xa0 && tag <= 0xbf) {
      size = tag - 0xa0;
    } else if (tag >= 0xc4 && tag <= 0xc6) {
      size = in.number(1U << (tag - 0xc4));
    } else if (tag >= 0xd9 && tag <= 0xdb) {
      size = in.number(1U << (tag - 0xd9));
    } else if (in.lacking == 0) {
      refuse("has a " + what + " that is neither bin nor str");
    }
    if (size > limits::key_size) refuse("has a " + what + " of more than 64 KiB");
    return in.take(size);
  }

  std::optional<std::int64_t> read_integer(Cursor& in, const std::string& what) const {
    const auto tag = in.number(1);
    if (tag == 0xc0) return std::nullopt;
    if (tag <= 0x7f || tag >= 0xe0) return static_cast<std::int8_t>(tag);
    if (tag < 0xcc || tag > 0xd3) refuse("has " + what + " that is no integer");
    const unsigned width = 1U << (tag & 3);
    const std::uint64_t bits = in.number(width);
    const unsigned spare = 64 - 8 * width;
    if (tag >= 0xd0) return static_cast<std::int64_t>(bits << spare) >> spare;
    if (bits > std::numeric_limits<std::int64_t>::max()) refuse("has " + what + " out of range");
    return static_cast<std::int64_t>(bits);
  }

  ObjectSink& sink_;
  std::string head_;         ///< What has come of the next head.
  std::size_t lacking_ = 1;  ///< At least so much more of it must come.
  std::uint64_t left_ = 0;   ///< Of the current object's bytes.
  std::uint64_t count_ = 0;
};

}  // namespace sakia::impl
