#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

namespace sakia::impl {

/// What has been admitted and has not ended. Thread-safe.
struct Burden {
  std::atomic<std::uint64_t> count{0};
  std::atomic<std::uint64_t> bytes{0};
};

/// One request's part of a burden. It returns itself.
class Share {
 public:
  Share() = default;
  explicit Share(std::shared_ptr<Burden> burden) : burden_{std::move(burden)} { ++burden_->count; }
  Share(Share&&) noexcept = default;
  Share& operator=(Share&& other) noexcept {
    std::swap(burden_, other.burden_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Share() {
    if (!burden_) return;
    --burden_->count;
    burden_->bytes -= bytes_;
  }

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] std::uint64_t bytes_of_others() const { return burden_->bytes - bytes_; }

  void grow_to(std::uint64_t bytes) {
    if (bytes > bytes_) burden_->bytes += bytes - std::exchange(bytes_, bytes);
  }

 private:
  std::shared_ptr<Burden> burden_;
  std::uint64_t bytes_ = 0;
};

}  // namespace sakia::impl
