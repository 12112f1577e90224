#pragma once

#include "core/fd.hpp"

#include <unistd.h>

#include <cstdint>
#include <memory>

namespace boost::interprocess {
class mapped_region;
}

namespace sakia::impl {

inline const std::uint64_t page_size = ::getpagesize();

constexpr std::uint64_t round_up(std::uint64_t n, std::uint64_t unit) {
  return (n + unit - 1) / unit * unit;
}

/// Anonymous shared memory whose size nobody can change. It takes pages as they are touched.
Fd make_shared_memory(const char* name, std::uint64_t size);

/// Owns a shared mapping of the start of a file. Core dumps leave it out, and a forked child does
/// not inherit a writable one. A writable one follows addresses that cannot be touched, so code
/// that runs off the end of the memory before it crashes.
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
  /// Changes the pages that a range touches, in one that was made writable. Throws `Error`.
  void protect(std::uint64_t offset, std::uint64_t size, Access access) const;
  /// Sets whether forked children get the pages that a range touches.
  void set_inherited(std::uint64_t offset, std::uint64_t size, bool is_inherited) const;
  /// Puts private zeros in the file's place, at the same addresses. Throws `Error`.
  void blank() const;

 private:
  struct UnmapGuard {
    void operator()(char* guard) const;
  };

  void advise(std::uint64_t offset, std::uint64_t size, int advice) const;

  std::unique_ptr<char, UnmapGuard> guard_;
  std::unique_ptr<boost::interprocess::mapped_region> region_;
  char* data_;
  std::uint64_t size_;
};

/// Gives the whole pages within a range of a file back to the system.
void punch_hole(int fd, std::uint64_t offset, std::uint64_t size);

}  // namespace sakia::impl
