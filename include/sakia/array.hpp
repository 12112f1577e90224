// Arrays of a trivially copyable type, whose objects are their bytes. See docs/flows.md.
#pragma once

#include <sakia/error.hpp>
#include <sakia/function.hpp>
#include <sakia/object.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <new>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace sakia {

namespace detail {

template <class T>
constexpr void check_array_element() {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>,
                "an array's bytes go to another process, so its elements must be trivially "
                "copyable and hold no pointers");
}

}  // namespace detail

/// The bytes of an array, with no copy: for `Context::send`, `Context::reply` and `Input::view`.
template <std::ranges::contiguous_range Range>
std::string_view bytes_of(const Range& array) {
  using T = std::ranges::range_value_t<Range>;
  detail::check_array_element<T>();
  return {reinterpret_cast<const char*>(std::ranges::data(array)),
          std::ranges::size(array) * sizeof(T)};
}

/// Reads bytes as an array of `T`, in place. It copies only bytes that are not aligned for a `T`,
/// as those of the smallest objects may be. Valid as long as the bytes are.
template <class T>
class ArrayView {
 public:
  /// Throws `Fatal` if they are no whole number of elements.
  explicit ArrayView(std::string_view bytes) {
    detail::check_array_element<T>();
    if (bytes.size() % sizeof(T) != 0) {
      throw Fatal{std::to_string(bytes.size()) + " bytes are no array of elements that have " +
                  std::to_string(sizeof(T)) + " bytes each"};
    }
    if (bytes.empty()) return;
    const void* first = bytes.data();
    if (reinterpret_cast<std::uintptr_t>(first) % alignof(T) != 0) {
      copy_.reset(::operator new(bytes.size(), alignment),
                  [](void* copy) { ::operator delete(copy, alignment); });
      first = std::memcpy(copy_.get(), bytes.data(), bytes.size());
    }
    elements_ = {static_cast<const T*>(first), bytes.size() / sizeof(T)};
  }
  explicit ArrayView(const Object& object) : ArrayView{object.text()} {}

  [[nodiscard]] const T* begin() const { return elements_.data(); }
  [[nodiscard]] const T* end() const { return begin() + size(); }
  [[nodiscard]] std::size_t size() const { return elements_.size(); }
  const T& operator[](std::size_t index) const { return elements_[index]; }

 private:
  static constexpr std::align_val_t alignment{alignof(T)};

  std::span<const T> elements_;
  std::shared_ptr<void> copy_;
};

/// An array that is filled in the store, with unspecified elements at first. A step may return it.
/// It must not outlive its function's return.
template <class T>
class Array {
 public:
  Array(Context& ctx, std::size_t size) : buffer_{ctx.create(bytes_for(size))} {
    detail::check_array_element<T>();
    static_assert(alignof(T) <= 64, "buffers are aligned to 64 bytes at most");
  }

  [[nodiscard]] T* begin() const { return reinterpret_cast<T*>(buffer_.bytes().data()); }
  [[nodiscard]] T* end() const { return begin() + size(); }
  [[nodiscard]] std::size_t size() const { return buffer_.size() / sizeof(T); }
  T& operator[](std::size_t index) const { return begin()[index]; }

  /// Keeps the first `size` elements. Throws `Fatal` if there are fewer.
  void shrink(std::size_t size) { buffer_.shrink(bytes_for(size)); }
  /// For `Context::send` and `Context::reply`. It leaves this array empty.
  [[nodiscard]] Buffer release() { return std::move(buffer_); }

 private:
  static std::size_t bytes_for(std::size_t size) {
    if (size <= std::numeric_limits<std::size_t>::max() / sizeof(T)) return size * sizeof(T);
    throw Fatal{"an array of " + std::to_string(size) + " elements is too large"};
  }

  Buffer buffer_;
};

}  // namespace sakia
