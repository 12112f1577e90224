#include "buckets/journal/copy/spool.hpp"

#include "core/fd.hpp"
#include "core/limits.hpp"
#include "core/paths.hpp"
#include "core/units.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace sakia::impl {

std::span<char> Spool::room(std::uint64_t size) {
  constexpr std::uint64_t most_in_memory = 8 * limits::mib;
  file_.reset();
  if (size <= most_in_memory) {
    memory_.resize(size);
    return memory_;
  }
  make_data_folder(folder_);
  const std::string failure =
      "cannot hold a value of " + format_size(size) + " in " + folder_.string();
  std::string path = folder_ / "spool-XXXXXX";
  const Fd file = checked_fd(::mkostemp(path.data(), O_CLOEXEC), failure.c_str());
  ::unlink(path.c_str());
  // Or a full disk would come as a signal.
  errno = ::posix_fallocate(file.get(), 0, static_cast<off_t>(size));
  if (errno != 0) throw_errno(failure);
  return {file_.emplace(file.get(), size, Mapping::Access::write).data(), size};
}

}  // namespace sakia::impl
