#pragma once

#include <sakia/error.hpp>
#include "cli/cluster/local/local_server.hpp"
#include "core/file.hpp"

#include <filesystem>
#include <fstream>
#include <string>

namespace sakia::impl {

/// The child of this process whose command line has the server's address.
inline pid_t pid_of(const LocalServer& server) {
  for (const auto& thread : std::filesystem::directory_iterator{"/proc/self/task"}) {
    std::ifstream children{thread.path() / "children"};
    for (pid_t child = 0; children >> child;) {
      const std::string command = read_file("/proc/" + std::to_string(child) + "/cmdline");
      if (command.find(server.address()) != std::string::npos) return child;
    }
  }
  throw Error{"no server runs at " + server.address()};
}

}  // namespace sakia::impl
