#pragma once

#include "executor/code.hpp"
#include "executor/node_link.hpp"
#include "executor/setup.hpp"

namespace sakia::impl {

/// An executor's `main`: runs one attempt at a time, until it is killed.
[[noreturn]] void run_executor(const Setup& setup, const Code& code, ChannelFds fds);

}  // namespace sakia::impl
