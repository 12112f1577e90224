#include "cli/cluster/local/server_program.hpp"

#include <sakia/error.hpp>
#include "core/paths.hpp"

namespace sakia::impl {

std::optional<std::filesystem::path> find_server(const std::string& name,
                                                 const std::string& package) {
  if (auto program = find_program(name)) return program;
  return find_program(install_prefix() / "tools" / package / "usr/bin" / name);
}

void throw_not_installed(const std::string& name) {
  throw Error{"cannot find " + name +
              ", and a cluster on this machine needs etcd 3.4 and PostgreSQL 15, or later ones; "
              "put them on PATH, or on Debian run: apt-get install etcd-server postgresql"};
}

}  // namespace sakia::impl
