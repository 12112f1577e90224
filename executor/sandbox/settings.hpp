#pragma once

#include <sakia/time.hpp>
#include "core/machine.hpp"

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace sakia::impl {

/// What an operator allows. Each limit is that of an app that names none, and the most that one
/// may.
struct SandboxSettings {
  std::uint64_t memory = share_of_memory(4);
  Duration cpu_time = std::chrono::hours{1};
  std::uint32_t processes = 1024;
  std::set<std::string> network;   ///< The apps that may ask for it. "*" is all.
  std::set<std::string> loopback;  ///< Those of them that also reach the machine's loopback.
  std::vector<std::filesystem::path> read_only;
  std::vector<std::filesystem::path> writable;
  std::vector<std::filesystem::path> secrets;  ///< Hidden, wherever they lie.
};

}  // namespace sakia::impl
