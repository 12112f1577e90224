#include "core/backup_format.hpp"

#include <xxhash.h>

#include <iterator>
#include <new>

namespace sakia::impl {

BackupChecksum::BackupChecksum()
    : state_{XXH3_createState(), [](XXH3_state_t* state) { XXH3_freeState(state); }} {
  if (!state_) throw std::bad_alloc{};
  XXH3_128bits_reset(state_.get());
}

void BackupChecksum::add(std::string_view bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
}

std::string BackupChecksum::finish() const {
  XXH128_canonical_t bytes;
  XXH128_canonicalFromHash(&bytes, XXH3_128bits_digest(state_.get()));
  return {std::begin(bytes.digest), std::end(bytes.digest)};
}

}  // namespace sakia::impl
