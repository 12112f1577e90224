// A PostgreSQL for a test:
//
//   LocalServer server{LocalServer::Kind::postgres, postgres_folder(scratch.path / "postgres"),
//                      {.arguments = {"--max_connections=20"}}};
#pragma once

#include "cli/cluster/local/postgres_program.hpp"
#include "tests/support/local_servers.hpp"

#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>

namespace sakia::impl {

/// A server in a `postgres_folder` asks for it if its options have it.
inline constexpr const char* postgres_password = "password for tests";

/// Fills `folder` from data that is made once for each test program, since `initdb` is slow.
inline std::filesystem::path postgres_folder(const std::filesystem::path& folder) {
  static const Scratch original;
  make_postgres_data(original.path, postgres_password);
  std::filesystem::create_directories(folder);
  std::filesystem::copy(original.path / "data", folder / "data",
                        std::filesystem::copy_options::recursive);
  return folder;
}

/// To all its processes, of which each connection has one: SIGSTOP freezes it, and SIGCONT thaws
/// it.
inline void signal_postgres(const LocalServer& server, int number) {
  const pid_t first = pid_of(server);
  ::kill(first, number);
  if (number == SIGSTOP) ::waitpid(first, nullptr, WUNTRACED);
  const std::string id = std::to_string(first);
  std::ifstream children{"/proc/" + id + "/task/" + id + "/children"};
  for (pid_t child = 0; children >> child;) ::kill(child, number);
}

}  // namespace sakia::impl
