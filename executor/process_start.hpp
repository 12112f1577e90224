// What a launcher, and each program that it runs, is started with.
#pragma once

#include "executor/setup.hpp"

namespace sakia::impl {

/// The only argument of a program that a node starts as its launcher.
inline constexpr const char* launcher_argument = "--sakia-launcher";
/// The only argument of the same program, when a zygote starts it as one of `ExecChildren`.
inline constexpr const char* executor_argument = "--sakia-executor";

/// The descriptors that a launcher starts with: its socket to the node, and a file of its `Setup`.
inline constexpr int launcher_socket_fd = 3;
inline constexpr int launcher_setup_fd = 4;

/// From `launcher_setup_fd`. Throws `Error`.
Setup read_setup();

/// Makes the app's folder the working directory. Throws `Error`.
void enter_folder(const Setup& setup);

}  // namespace sakia::impl
