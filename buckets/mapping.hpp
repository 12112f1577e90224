#pragma once

#include "core/fd.hpp"

#include <cstdint>
#include <memory>

namespace boost::interprocess {
class mapped_region;
}

namespace sakia::impl {

inline constexpr std::uint64_t page_size = 4096;

constexpr std::uint64_t round_up(std::uint64_t n, std::uint64_t unit) {
  return (n + unit - 1) / unit * unit;
}

/// Anonymous shared memory whose size nobody can change. It takes pages as they are touched.
Fd make_shared_memory(const char* name, std::uint64_t size);

/// Owns a shared mapping of the start of a file. Core dumps leave it out, and a forked child does
/// not inherit a writable one.
class Mapping {
 public:
  enum class Access { read, write };

  /// Throws `Error`.
  Mapping(int fd, std::uint64_t size, Access access);
  Mapping(Mapping&&) noexcept;
  Mapping& operator=(Mapping&&) noexcept;
  ~Mapping();

  [[nodiscard]] char* data() const { return data_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }

  /// Takes the pages that a range touches out of this process. The file keeps their contents.
  void forget(std::uint64_t offset, std::uint64_t size) const;
  /// Puts private zeros in the file's place, at the same addresses. Throws `Error`.
  void blank() const;

 private:
  std::unique_ptr<boost::interprocess::mapped_region> region_;
  char* data_;
  std::uint64_t size_;
};

/// Gives the whole pages within a range of a file back to the system.
void punch_hole(int fd, std::uint64_t offset, std::uint64_t size);

}  // namespace sakia::impl
