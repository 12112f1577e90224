// What the stages of a MapReduce job pass on. A field is its size, in seven-bit groups, and its
// bytes. A run is pairs of fields, a key and its data, in the order of the keys.
#pragma once

#include <sakia/detail/key_head.hpp>
#include <sakia/error.hpp>
#include <sakia/object.hpp>
#include <sakia/value.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace sakia::detail {

inline void append_field(std::string& out, std::string_view bytes) {
  std::size_t size = bytes.size();
  for (; size >= 0x80; size >>= 7) out.push_back(static_cast<char>(size | 0x80));
  out.push_back(static_cast<char>(size));
  out.append(bytes);
}

/// Removes the first field from `in`. Throws `Fatal` if it does not start with one.
inline std::string_view take_field(std::string_view& in) {
  std::size_t size = 0;
  for (int shift = 0; shift < 64 && !in.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(in.front());
    in.remove_prefix(1);
    size |= std::size_t{byte & 0x7fU} << shift;
    if (byte >= 0x80) continue;
    if (size > in.size()) break;
    const std::string_view field{in.data(), size};
    in.remove_prefix(size);
    return field;
  }
  throw Fatal{"its input is not from the MapReduce stage before it; check the triggers"};
}

template <class T>
constexpr bool is_text = std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>;

/// Appends one field. Numbers and text are spared the cost of msgpack.
template <class T>
void append_value(std::string& out, const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    append_field(out, {reinterpret_cast<const char*>(&value), sizeof value});
  } else if constexpr (is_text<T>) {
    append_field(out, value);
  } else {
    append_field(out, encode(value));
  }
}

template <class T>
T take_value(std::string_view& in) {
  const std::string_view field = take_field(in);
  if constexpr (std::is_arithmetic_v<T>) {
    T value{};
    std::memcpy(&value, field.data(), std::min(field.size(), sizeof value));
    return value;
  } else if constexpr (is_text<T>) {
    return T{field};
  } else {
    return decode<T>(field);
  }
}

/// Reads many runs as one. Equal keys come in the order of their runs, which must outlive it.
class RunMerger {
 public:
  explicit RunMerger(std::span<const Object> runs) {
    for (const Object& run : runs) {
      if (run.size() != 0) heap_.emplace_back(run.text(), heap_.size());
    }
    std::make_heap(heap_.begin(), heap_.end(), Later{});
  }

  [[nodiscard]] bool done() const { return heap_.empty(); }
  [[nodiscard]] std::string_view key() const { return heap_.front().key; }
  [[nodiscard]] std::string_view data() const { return heap_.front().data; }

  void next() {
    std::pop_heap(heap_.begin(), heap_.end(), Later{});
    if (heap_.back().rest.empty()) return heap_.pop_back();
    heap_.back() = Cursor{heap_.back().rest, heap_.back().run};
    std::push_heap(heap_.begin(), heap_.end(), Later{});
  }

 private:
  struct Cursor {
    Cursor(std::string_view pairs, std::size_t number)
        : rest{pairs},
          key{take_field(rest)},
          data{take_field(rest)},
          head{head_of(key)},
          run{number} {}

    std::string_view rest;
    std::string_view key;
    std::string_view data;
    std::uint64_t head;
    std::size_t run;
  };

  struct Later {
    bool operator()(const Cursor& a, const Cursor& b) const {
      if (a.head != b.head) return a.head > b.head;
      const int order = a.key.compare(b.key);
      return order != 0 ? order > 0 : a.run > b.run;
    }
  };

  std::vector<Cursor> heap_;
};

}  // namespace sakia::detail
