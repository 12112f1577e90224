#include "buckets/store/mapping.hpp"

#include <sakia/error.hpp>
#include "core/units.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <boost/interprocess/mapped_region.hpp>

#include <cerrno>
#include <string>
#include <system_error>

namespace sakia::impl {
namespace {

namespace ipc = boost::interprocess;

/// Lets Boost.Interprocess map a plain descriptor.
struct Mappable {
  int fd;
  [[nodiscard]] ipc::mapping_handle_t get_mapping_handle() const {
    return ipc::ipcdetail::mapping_handle_from_file_handle(fd);
  }
};

constexpr std::size_t guard_size = 16 << 20;  ///< Whole pages, of any size in use.

[[noreturn]] void throw_unmappable(std::uint64_t size, int error) {
  throw Error{
      "cannot map " + format_size(size) + ": " + std::generic_category().message(error) +
      (error == ENOMEM ? " (raise `ulimit -v`, or lower --store-size and --spill-quota)" : "")};
}

/// The addresses of a guard, and `size` more after it.
char* reserve_with_guard(std::uint64_t size) {
  constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* start = ::mmap(nullptr, guard_size + size, PROT_NONE, flags, -1, 0);
  if (start == MAP_FAILED) throw_unmappable(size, errno);
  return static_cast<char*>(start);
}

/// With a `guard`, it is writable and takes the reserved addresses after that.
std::unique_ptr<ipc::mapped_region> map(int fd, std::uint64_t size, char* guard) {
  try {
    if (guard == nullptr) {
      return std::make_unique<ipc::mapped_region>(Mappable{fd}, ipc::read_only, 0, size);
    }
    return std::make_unique<ipc::mapped_region>(Mappable{fd}, ipc::read_write, 0, size,
                                                guard + guard_size, MAP_FIXED);
  } catch (const ipc::interprocess_exception& error) {
    if (guard != nullptr) ::munmap(guard + guard_size, size);
    throw_unmappable(size, error.get_native_error());
  }
}

}  // namespace

Fd make_shared_memory(const char* name, std::uint64_t size) {
  Fd fd = checked_fd(::memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING),
                     "cannot create shared memory");
  if (::ftruncate(fd.get(), static_cast<off_t>(size)) != 0 ||
      ::fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw_errno("cannot size shared memory");
  }
  return fd;
}

Mapping::Mapping(int fd, std::uint64_t size, Access access)
    : guard_{access == Access::write ? reserve_with_guard(size) : nullptr},
      region_{map(fd, size, guard_.get())},
      data_{static_cast<char*>(region_->get_address())},
      size_{size} {
  ::madvise(data_, size_, MADV_DONTDUMP);
  if (access == Access::write) ::madvise(data_, size_, MADV_DONTFORK);
}

Mapping::Mapping(Mapping&&) noexcept = default;
Mapping& Mapping::operator=(Mapping&&) noexcept = default;
Mapping::~Mapping() = default;

void Mapping::UnmapGuard::operator()(char* guard) const { ::munmap(guard, guard_size); }

void Mapping::advise(std::uint64_t offset, std::uint64_t size, int advice) const {
  const std::uint64_t into_page = offset % page_size;
  ::madvise(data_ + offset - into_page, size + into_page, advice);
}

void Mapping::forget(std::uint64_t offset, std::uint64_t size) const {
  advise(offset, size, MADV_DONTNEED);
}

void Mapping::set_inherited(std::uint64_t offset, std::uint64_t size, bool is_inherited) const {
  advise(offset, size, is_inherited ? MADV_DOFORK : MADV_DONTFORK);
}

void Mapping::protect(std::uint64_t offset, std::uint64_t size, Access access) const {
  const std::uint64_t into_page = offset % page_size;
  const int protection = access == Access::write ? PROT_READ | PROT_WRITE : PROT_READ;
  if (::mprotect(data_ + offset - into_page, size + into_page, protection) == 0) return;
  throw Error{
      "the process has too many mappings (keep fewer large buffers open at once, or raise "
      "vm.max_map_count)"};
}

void Mapping::blank() const {
  constexpr int flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  if (::mmap(data_, size_, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED) {
    throw_errno("cannot replace a mapping");
  }
}

void punch_hole(int fd, std::uint64_t offset, std::uint64_t size) {
  const std::uint64_t begin = round_up(offset, page_size);
  const std::uint64_t end = (offset + size) / page_size * page_size;
  if (begin >= end) return;
  ::fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(begin),
              static_cast<off_t>(end - begin));
}

}  // namespace sakia::impl
