// Reads many small files into the store. Nearly all that one costs is system calls, so this makes
// the fewest, on several threads.
#pragma once

#include "buckets/store/store.hpp"
#include "core/input_files.hpp"

#include <optional>
#include <span>
#include <vector>

namespace sakia::impl {

/// For each file, its bytes; or none if it is left to `AppStore::read_file`, which also says what
/// is wrong with one. That is so for a file that is large, cannot be read, changes or finds no
/// room, and for all files if there are only a few.
std::vector<std::optional<Payload>> read_small_files(std::span<const InputFile> files,
                                                     AppStore& store);

}  // namespace sakia::impl
