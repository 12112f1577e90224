// How values pass between the steps of a `Flow`. Not part of the API.
//
// Text, trivially copyable values and vectors of those are their own bytes. Any other vector is a
// list: a count, each element's size, and the elements, each aligned so that it can be read in
// place. All else is msgpack.
#pragma once

#include <sakia/array.hpp>
#include <sakia/error.hpp>
#include <sakia/object.hpp>
#include <sakia/value.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace sakia::detail {

template <class T>
struct OwnerOf {
  using Type = T;
};

/// The type of the value that a parameter or result stands for: the one that owns its contents.
template <class T>
using Owning = typename OwnerOf<std::decay_t<T>>::Type;

template <class T>
concept TextView = std::is_same_v<T, std::string_view> || std::is_same_v<T, const char*> ||
    std::is_same_v<T, char*> || std::is_same_v<T, Object>;

template <TextView T>
struct OwnerOf<T> {
  using Type = std::string;
};
template <class T>
struct OwnerOf<std::vector<T>> {
  using Type = std::vector<Owning<T>>;
};
template <class T, std::size_t Extent>
struct OwnerOf<std::span<T, Extent>> : OwnerOf<std::vector<std::remove_const_t<T>>> {};
template <class T>
struct OwnerOf<Array<T>> : OwnerOf<std::vector<T>> {};
template <class T>
struct OwnerOf<ArrayView<T>> : OwnerOf<std::vector<T>> {};

template <class T>
inline constexpr bool is_vector = false;
template <class T>
inline constexpr bool is_vector<std::vector<T>> = true;

template <class T>
inline constexpr bool is_span = false;
template <class T, std::size_t Extent>
inline constexpr bool is_span<std::span<T, Extent>> = true;

/// It travels as its bytes.
template <class T>
concept Flat = std::is_trivially_copyable_v<Owning<T>>;

template <class T>
concept List = is_vector<Owning<T>> && !Flat<typename Owning<T>::value_type>;

template <class T>
struct ViewOf {
  using Type = T;
};
/// The parameter that reads a `T` with the fewest copies.
template <class T>
using View = typename ViewOf<T>::Type;
template <>
struct ViewOf<std::string> {
  using Type = std::string_view;
};
template <class T>
struct ViewOf<std::vector<T>> {
  using Type = std::span<const View<T>>;
};

/// Owns what views point to, where that is not an input.
class Temporaries {
 public:
  template <class T>
  const T& keep(T value) {
    auto kept = std::make_shared<const T>(std::move(value));
    kept_.push_back(kept);
    return *kept;
  }

 private:
  std::vector<std::shared_ptr<const void>> kept_;
};

/// The bytes of a list's elements.
using Elements = std::vector<std::string_view>;

inline std::size_t padded(std::size_t size) {
  constexpr std::size_t alignment = alignof(std::max_align_t);
  return (size + alignment - 1) / alignment * alignment;
}

inline std::size_t list_head_size(std::size_t count) {
  return padded((count + 1) * sizeof(std::uint64_t));
}

inline std::size_t list_size(const Elements& elements) {
  std::size_t size = list_head_size(elements.size());
  for (const std::string_view element : elements) size += padded(element.size());
  return size;
}

/// Fills `list_size` bytes.
inline void write_list(const Elements& elements, char* out) {
  const auto append = [&out](std::string_view bytes) {
    out = std::fill_n(std::copy(bytes.begin(), bytes.end(), out),
                      padded(bytes.size()) - bytes.size(), '\0');
  };
  std::vector<std::uint64_t> head{elements.size()};
  for (const std::string_view element : elements) head.push_back(element.size());
  append(bytes_of(head));
  std::for_each(elements.begin(), elements.end(), append);
}

template <class T>
T read_flat(std::string_view bytes) {
  if (bytes.size() != sizeof(T)) throw Fatal{"a value has another size than its type"};
  std::array<char, sizeof(T)> copy;
  std::copy(bytes.begin(), bytes.end(), copy.begin());
  return std::bit_cast<T>(copy);
}

inline Elements read_list(std::string_view bytes) {
  constexpr std::size_t word = sizeof(std::uint64_t);
  const auto word_at = [&](std::size_t index) {
    return read_flat<std::uint64_t>(bytes.substr(index * word, word));
  };
  const std::size_t count = word_at(0);
  Elements elements;
  for (std::size_t at = list_head_size(count); elements.size() < count;) {
    elements.push_back(bytes.substr(at, word_at(elements.size() + 1)));
    at += padded(elements.back().size());
  }
  return elements;
}

template <class T>
std::string_view to_bytes(const T& value, Temporaries& temporaries);

template <class Range>
Elements elements_of(const Range& list, Temporaries& temporaries) {
  Elements elements;
  for (const auto& element : list) elements.push_back(to_bytes(element, temporaries));
  return elements;
}

/// They point into `value` if they can.
template <class T>
std::string_view to_bytes(const T& value, Temporaries& temporaries) {
  if constexpr (std::is_same_v<T, Object>) {
    return value.text();
  } else if constexpr (std::is_same_v<Owning<T>, std::string>) {
    return value;
  } else if constexpr (Flat<T>) {
    return bytes_of(std::span{&value, 1});
  } else if constexpr (List<T>) {
    const Elements elements = elements_of(value, temporaries);
    std::string bytes(list_size(elements), '\0');
    write_list(elements, bytes.data());
    return temporaries.keep(std::move(bytes));
  } else if constexpr (std::is_same_v<T, std::vector<bool>>) {
    return temporaries.keep(std::string(value.begin(), value.end()));
  } else if constexpr (is_vector<Owning<T>>) {
    return bytes_of(value);
  } else {
    return temporaries.keep(encode(value));
  }
}

/// Views in the result point into `bytes` if they can.
template <class T>
T from_bytes(std::string_view bytes, Temporaries& temporaries) {
  if constexpr (is_span<T>) {
    static_assert(T::extent == std::dynamic_extent,
                  "a vector may have any size; take a std::span<const T> with no fixed extent");
  }
  if constexpr (std::is_same_v<Owning<T>, std::string>) {
    return T{bytes};
  } else if constexpr (Flat<T>) {
    return read_flat<T>(bytes);
  } else if constexpr (List<T>) {
    std::vector<typename T::value_type> values;
    for (const std::string_view element : read_list(bytes)) {
      values.push_back(from_bytes<typename T::value_type>(element, temporaries));
    }
    if constexpr (is_span<T>) {
      return temporaries.keep(std::move(values));
    } else {
      return values;
    }
  } else if constexpr (is_vector<Owning<T>>) {
    const auto& array = temporaries.keep(ArrayView<typename T::value_type>{bytes});
    return T(array.begin(), array.end());
  } else {
    return decode<T>(bytes);
  }
}

}  // namespace sakia::detail
