// Common aggregates for the windows of a pipeline. See docs/pipelines.md.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <type_traits>

namespace sakia {

namespace detail {

/// A NaN would be the least or the most if it came first, and be ignored otherwise.
template <class T>
void require_order([[maybe_unused]] const T& value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) throw std::domain_error{"NaN has no place in an order"};
  }
}

/// The widest stored type of the same kind as `T`.
template <class T>
using Widened =
    std::conditional_t<std::is_integral_v<T>,
                       std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>,
                       std::conditional_t<std::is_floating_point_v<T>, double, T>>;

}  // namespace detail

// A window's fingerprint has each `stored_name`, so that a deploy never merges one of these into
// another that has the same fields.

struct Count {
  static constexpr const char* stored_name = "count";

  template <class T>
  void add(const T& /*event*/) {
    ++count;
  }
  void merge(const Count& other) { count += other.count; }
  [[nodiscard]] std::int64_t result() const { return count; }

  std::int64_t count = 0;
};

/// Throws if a sum of whole numbers passes the range of `T`.
template <class T>
struct Sum {
  static constexpr const char* stored_name = "sum";

  void add(const T& value) {
    if constexpr (std::is_integral_v<T>) {
      T total{};
      if (__builtin_add_overflow(sum, value, &total)) throw std::overflow_error{"a sum overflows"};
      sum = total;
    } else {
      sum += value;
    }
  }
  void merge(const Sum& other) { add(other.sum); }
  [[nodiscard]] T result() const { return sum; }

  T sum{};
};

/// Its result is a `T`, so that of whole numbers is rounded towards zero.
template <class T>
struct Mean {
  void add(const T& value) { merge({{value}, 1}); }
  void merge(const Mean& other) {
    sum.merge(other.sum);
    count += other.count;
  }
  [[nodiscard]] T result() const { return static_cast<T>(sum.result() / count); }

  Sum<detail::Widened<T>> sum;
  std::int64_t count = 0;
};

template <class T>
struct Min {
  static constexpr const char* stored_name = "min";

  void add(const T& value) {
    detail::require_order(value);
    if (!least || value < *least) least = value;
  }
  void merge(const Min& other) {
    if (other.least) add(*other.least);
  }
  [[nodiscard]] T result() const { return least.value(); }

  std::optional<T> least;
};

template <class T>
struct Max {
  static constexpr const char* stored_name = "max";

  void add(const T& value) {
    detail::require_order(value);
    if (!most || *most < value) most = value;
  }
  void merge(const Max& other) {
    if (other.most) add(*other.most);
  }
  [[nodiscard]] T result() const { return most.value(); }

  std::optional<T> most;
};

}  // namespace sakia
