#pragma once

#include "tests/sdk/runtime/support.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

/// A real `sakia serve` on a free loopback port, which it keeps through restarts. Its data folder
/// is `folder`/data. Its sandboxed functions can write to `folder`, so tests steer them with files.
class Server {
 public:
  explicit Server(std::filesystem::path folder) : folder_{std::move(folder)} {
    std::filesystem::permissions(folder_, std::filesystem::perms::all);
    std::ofstream{folder_ / "server.toml"} << "sandbox.writable = " << folder_;
    start();
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() { kill(); }

  [[nodiscard]] const std::string& address() const { return address_; }

  void start() {
    const std::string log = folder_ / "server.log";
    std::vector<std::string> words{
        SAKIA_COMMAND, "serve",          "--listen", address_,
        "--data-dir",  folder_ / "data", "--config", folder_ / "server.toml"};
    std::vector<char*> arguments(words.size() + 1);
    for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
    posix_spawn_file_actions_t actions{};
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(),
                                     O_WRONLY | O_CREAT | O_TRUNC, 0600);
    const int error =
        posix_spawn(&pid_, SAKIA_COMMAND, &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0 || !eventually([&] { return read_address(log); })) {
      kill();
      throw std::runtime_error{"the server did not start"};
    }
  }

  /// Starts it again at that address.
  void move_to(std::string address) {
    kill();
    address_ = std::move(address);
    start();
  }

  void freeze() const {
    ::kill(pid_, SIGSTOP);
    waitpid(pid_, nullptr, WUNTRACED);
  }

  void kill() {
    if (pid_ == 0) return;
    ::kill(pid_, SIGKILL);
    waitpid(std::exchange(pid_, 0), nullptr, 0);
  }

 private:
  bool read_address(const std::string& log) {
    const std::string mark = "listening on http://";
    std::ifstream file{log};
    for (std::string line; std::getline(file, line) && !file.eof();) {
      if (line.find(mark) == std::string::npos) continue;
      line.erase(0, line.find(mark) + mark.size());
      address_ = line.substr(0, line.find_first_not_of("0123456789.:"));
      return true;
    }
    return false;
  }

  std::filesystem::path folder_;
  std::string address_ = "127.0.0.1:0";
  pid_t pid_ = 0;
};
