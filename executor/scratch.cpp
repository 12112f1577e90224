#include "executor/scratch.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"
#include "core/units.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace sakia::impl {

Fd make_scratch_file(const std::string& folder) {
  if (folder.empty()) return make_shared_memory("sakia-scratch", limits::record_size);
  constexpr const char* failure = "cannot make room for an executor's messages";
  Fd file = checked_fd(::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), failure);
  if (::ftruncate(file.get(), limits::record_size) != 0) throw_errno(failure);
  return file;
}

Scratch::Scratch(const std::string& folder)
    : memory_{make_scratch_file(folder)},
      writable_{memory_.get(), limits::record_size, Mapping::Access::write},
      read_only_{memory_.get(), limits::record_size, Mapping::Access::read} {}

void Scratch::throw_full() {
  throw Error{"the keys, groups and smallest payloads of one attempt pass the limit of " +
              format_size(limits::record_size) + " (use fewer, larger objects)"};
}

}  // namespace sakia::impl
