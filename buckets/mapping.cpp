#include "buckets/mapping.hpp"

#include <sakia/error.hpp>
#include "core/units.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <boost/interprocess/mapped_region.hpp>

#include <cerrno>
#include <string>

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

std::unique_ptr<ipc::mapped_region> map(int fd, std::uint64_t size, Mapping::Access access) {
  try {
    const auto mode = access == Mapping::Access::write ? ipc::read_write : ipc::read_only;
    return std::make_unique<ipc::mapped_region>(Mappable{fd}, mode, 0, size);
  } catch (const ipc::interprocess_exception& error) {
    const bool lacks_room = error.get_native_error() == ENOMEM;
    throw Error{
        "cannot map " + format_size(size) + ": " + error.what() +
        (lacks_room ? " (raise `ulimit -v`, or lower --store-size and --spill-quota)" : "")};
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
    : region_{map(fd, size, access)},
      data_{static_cast<char*>(region_->get_address())},
      size_{size} {
  ::madvise(data_, size_, MADV_DONTDUMP);
  if (access == Access::write) ::madvise(data_, size_, MADV_DONTFORK);
}

Mapping::Mapping(Mapping&&) noexcept = default;
Mapping& Mapping::operator=(Mapping&&) noexcept = default;
Mapping::~Mapping() = default;

void Mapping::forget(std::uint64_t offset, std::uint64_t size) const {
  const std::uint64_t into_page = offset % page_size;
  ::madvise(data_ + offset - into_page, size + into_page, MADV_DONTNEED);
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
