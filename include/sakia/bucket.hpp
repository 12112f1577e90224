#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace sakia {

/// The name of a bucket whose objects are each one `T`, as msgpack. Declare it `constexpr` outside
/// any function, or `static constexpr` inside one, and lambdas can use it without a capture.
template <class T>
class Bucket {
 public:
  /// One that is made at run time keeps a copy of `name`.
  constexpr explicit Bucket(std::string_view name) : name_{name} {
    if (!std::is_constant_evaluated()) own();
  }
  constexpr Bucket(const Bucket& other) : name_{other.name_} {
    if (other.copy_ != nullptr) own();
  }
  constexpr Bucket& operator=(Bucket other) {
    std::swap(name_, other.name_);
    std::swap(copy_, other.copy_);
    return *this;
  }
  constexpr ~Bucket() {
    if (!std::is_constant_evaluated()) delete copy_;
  }

  /// Valid as long as the bucket.
  [[nodiscard]] constexpr std::string_view name() const { return name_; }

 private:
  void own() {
    copy_ = new std::string{name_};
    name_ = *copy_;
  }

  std::string_view name_;
  const std::string* copy_ = nullptr;
};

}  // namespace sakia
