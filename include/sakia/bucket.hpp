#pragma once

#include <string_view>

namespace sakia {

/// The name of a bucket whose objects are each one `T`, as msgpack. Declare it `constexpr` outside
/// any function, or `static constexpr` inside one, and lambdas can use it without a capture.
template <class T>
class Bucket {
 public:
  /// Keeps a view of `name`.
  constexpr explicit Bucket(std::string_view name) : name_{name} {}

  [[nodiscard]] constexpr std::string_view name() const { return name_; }

 private:
  std::string_view name_;
};

}  // namespace sakia
