#pragma once

#include "cli/cluster/local/local_server.hpp"
#include "core/clock.hpp"
#include "core/ids.hpp"
#include "core/subprocess.hpp"
#include "tests/support/pid_of.hpp"

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>
#include <thread>

namespace sakia::impl {

using namespace std::literals;

/// A folder that goes with the test.
struct Scratch {
  Scratch() { std::filesystem::create_directories(path); }
  ~Scratch() { std::filesystem::remove_all(path); }

  /// A certificate for 127.0.0.1 that is its own authority.
  [[nodiscard]] TlsFiles certificate(const std::string& name) const {
    const auto file = path / (name + ".pem");
    const auto key = path / (name + ".key");
    const CommandResult made =
        run_command({{"/usr/bin/openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                      "ec_paramgen_curve:P-256", "-nodes", "-subj", "/O=" + name, "-addext",
                      "subjectAltName=IP:127.0.0.1", "-out", file, "-keyout", key},
                     path,
                     path,
                     1min});
    EXPECT_EQ(made.failure, "") << made.output;
    return {file, file, key};
  }

  const std::filesystem::path path =
      testing::TempDir() + "sakia-stores-" + std::to_string(random_origin());
};

inline bool eventually(const std::function<bool()>& is_so) {
  for (const Duration end = uptime() + 20s; uptime() < end; std::this_thread::sleep_for(5ms)) {
    if (is_so()) return true;
  }
  return false;
}

/// Stops a child of this process, and waits until it stands still.
inline void freeze(pid_t child) {
  ASSERT_EQ(::kill(child, SIGSTOP), 0);
  ASSERT_EQ(::waitpid(child, nullptr, WUNTRACED), child);
}

inline void thaw(pid_t child) { ASSERT_EQ(::kill(child, SIGCONT), 0); }

template <class Thrown = Error>
auto fails_with(const std::string& words) {
  return testing::ThrowsMessage<Thrown>(testing::HasSubstr(words));
}

}  // namespace sakia::impl
