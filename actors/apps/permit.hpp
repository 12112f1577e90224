#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

namespace sakia::impl {

/// What has been admitted and has not ended. Thread-safe.
struct AdmissionCounter {
  std::atomic<std::uint64_t> count{0};
  std::atomic<std::uint64_t> bytes{0};
};

/// A reading of one or more of those.
struct AdmittedLoad {
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
};

/// An admission permit. Its destructor releases it.
class Permit {
 public:
  Permit() = default;
  explicit Permit(std::shared_ptr<AdmissionCounter> admitted) : admitted_{std::move(admitted)} {
    ++admitted_->count;
  }
  Permit(Permit&&) noexcept = default;
  Permit& operator=(Permit&& other) noexcept {
    std::swap(admitted_, other.admitted_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Permit() {
    if (!admitted_) return;
    --admitted_->count;
    admitted_->bytes -= bytes_;
  }

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] std::uint64_t bytes_of_others() const { return admitted_->bytes - bytes_; }

  void grow_to(std::uint64_t bytes) {
    if (bytes > bytes_) admitted_->bytes += bytes - std::exchange(bytes_, bytes);
  }

 private:
  std::shared_ptr<AdmissionCounter> admitted_;
  std::uint64_t bytes_ = 0;
};

}  // namespace sakia::impl
