#pragma once

namespace sakia::impl {

/// For good, and for all that this process starts: no new privileges, and only the system calls of
/// ordinary programs. Throws `Error`.
void filter_system_calls();

}  // namespace sakia::impl
