#include "executor/scratch.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"
#include "core/units.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace sakia::impl {

Fd make_scratch_file(const std::string& folder) {
  if (folder.empty()) return make_shared_memory("sakia-scratch", limits::record_size);
  constexpr const char* failure = "cannot make room for an executor's messages";
  Fd file = checked_fd(::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), failure);
  if (::ftruncate(file.get(), limits::record_size) != 0) throw_errno(failure);
  return file;
}

Scratch::Scratch(const std::string& folder)
    : capacity_{limits::record_size},
      kept_size_{limits::mib},
      memory_{make_scratch_file(folder)},
      writable_{std::in_place, memory_.get(), limits::record_size, Mapping::Access::write},
      read_only_{std::in_place, memory_.get(), limits::record_size, Mapping::Access::read} {
  data_ = writable_->data();
  shown_ = read_only_->data();
}

void Scratch::grow(std::size_t by) {
  if (by > limits::record_size - size_) {
    throw Error{"the keys, groups and smallest payloads of one attempt pass the limit of " +
                format_size(limits::record_size) + " (use fewer, larger objects)"};
  }
  constexpr std::size_t least = 512;
  const std::size_t capacity = std::clamp(2 * (size_ + by), least, limits::record_size);
  char* const block = blocks_.emplace_back(std::make_unique_for_overwrite<char[]>(capacity)).get();
  std::copy_n(data_, size_, block);
  shown_ = data_ = block;
  capacity_ = capacity;
}

void Scratch::shrink() {
  if (writable_) return punch_hole(memory_.get(), kept_size_, size_);
  blocks_.clear();
  shown_ = data_ = nullptr;
  capacity_ = 0;
}

}  // namespace sakia::impl
