#pragma once

#include <sakia/abi.h>

namespace sakia::impl {

class Attempt;

/// The call `read_text` of <sakia/abi.h>. Throws `Error`.
sakia_object read_text(Attempt& attempt, const sakia_object& file, bool passes_binary);

}  // namespace sakia::impl
