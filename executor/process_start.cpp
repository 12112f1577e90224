#include "executor/process_start.hpp"

#include "buckets/store/mapping.hpp"
#include "core/fd.hpp"
#include "core/text.hpp"

#include <unistd.h>

namespace sakia::impl {

Setup read_setup() {
  const auto size = static_cast<std::uint64_t>(::lseek(launcher_setup_fd, 0, SEEK_END));
  const Mapping mapping{launcher_setup_fd, size, Mapping::Access::read};
  return decode_setup({mapping.data(), size});
}

void enter_folder(const Setup& setup) {
  if (!setup.folder.empty() && ::chdir(setup.folder.c_str()) != 0) {
    throw_errno("cannot enter " + quote(setup.folder));
  }
}

}  // namespace sakia::impl
