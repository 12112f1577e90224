#pragma once

#include <sakia/abi.h>

#include <mutex>

namespace sakia::impl {

class Attempt;

/// The call `read_text` of <sakia/abi.h>. The caller holds the executor's `mutex`, which is let go
/// while text is decoded. Throws `Error`.
sakia_object read_text(Attempt& attempt, std::mutex& mutex, const sakia_object& file,
                       bool passes_binary);

}  // namespace sakia::impl
