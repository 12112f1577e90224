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
  /// Of `count`, those that would be lost with the node.
  std::atomic<std::uint64_t> unstored{0};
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
    ++admitted_->unstored;
  }
  Permit(Permit&&) noexcept = default;
  Permit& operator=(Permit&& other) noexcept {
    std::swap(admitted_, other.admitted_);
    std::swap(bytes_, other.bytes_);
    std::swap(is_stored_, other.is_stored_);
    return *this;
  }
  ~Permit() {
    if (!admitted_) return;
    --admitted_->count;
    if (!is_stored_) --admitted_->unstored;
    admitted_->bytes -= bytes_;
  }

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] std::uint64_t bytes_of_others() const { return admitted_->bytes - bytes_; }

  void grow_to(std::uint64_t bytes) {
    if (bytes > bytes_) admitted_->bytes += bytes - std::exchange(bytes_, bytes);
  }
  void mark_stored() {
    if (admitted_ && !std::exchange(is_stored_, true)) --admitted_->unstored;
  }

 private:
  std::shared_ptr<AdmissionCounter> admitted_;
  std::uint64_t bytes_ = 0;
  bool is_stored_ = false;
};

}  // namespace sakia::impl
