// What the node asks of lib/sakia/sakia-sandbox, which runs one program in namespaces of its own.
#pragma once

#include <sakia/value.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace sakia::impl {

/// A `SandboxSpec` comes as msgpack in hexadecimal, in pieces, in variables of this name with a
/// number from 0. Arguments would show to every user of the machine, and an app's own variables
/// must not steer the program that confines it.
inline constexpr const char* spec_variable = "SAKIA_SANDBOX_SPEC_";

struct SandboxSpec {
  /// A path of the machine, at the same place inside. One that does not exist is left out.
  struct View {
    enum Kind : std::uint8_t {
      read,
      write,
      hidden,  ///< If an earlier view has it, it is empty.
    };
    std::string path;
    std::uint8_t kind = read;
    MSGPACK_DEFINE(path, kind)
  };

  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  std::string folder = "/";
  std::vector<View> views;  ///< Later ones lie on top.
  /// It is in the machine's network namespace, and so reaches the machine's loopback too.
  bool shares_network = false;
  std::string uplink;  ///< Otherwise the path of slirp4netns, if it may reach other machines.
  std::uint64_t memory = 0;
  std::uint32_t processes = 0;
  /// Its program is a launcher, whose socket gets the errors. If that closes, the sandbox ends.
  bool is_app = false;
  MSGPACK_DEFINE(arguments, environment, folder, views, shares_network, uplink, memory, processes,
                 is_app)
};

}  // namespace sakia::impl
