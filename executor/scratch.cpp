#include "executor/scratch.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"
#include "core/units.hpp"

namespace sakia::impl {

Scratch::Scratch()
    : memory_{make_shared_memory("sakia-scratch", limits::record_size)},
      writable_{memory_.get(), limits::record_size, Mapping::Access::write},
      read_only_{memory_.get(), limits::record_size, Mapping::Access::read} {}

void Scratch::throw_full() {
  throw Error{"the keys, groups and smallest payloads of one attempt pass the limit of " +
              format_size(limits::record_size) + " (use fewer, larger objects)"};
}

}  // namespace sakia::impl
