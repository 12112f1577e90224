// lib/sakia/sakia-cluster. `sakia` starts it with a command's name, and then each option's name and
// value.
#include "cli/cluster/commands.hpp"
#include "cli/program.hpp"

namespace sakia::impl {
namespace {

ExitStatus run_main(const Words& arguments) {
  if (arguments.size() % 2 == 1) {
    const Arguments given{"cluster " + arguments.front(), {arguments.begin() + 1, arguments.end()}};
    if (arguments.front() == "certs") return make_cluster_certificates(given);
    if (arguments.front() == "up") return run_local_cluster(given);
    if (arguments.front() == "migrate") return migrate_cluster(given);
    if (arguments.front() == "restore") return restore_cluster(given);
  }
  throw UsageError{"this program is a part of the command sakia; run that"};
}

}  // namespace
}  // namespace sakia::impl

int main(int argc, char** argv) {
  return sakia::impl::run_program([&] { return sakia::impl::run_main({argv + 1, argv + argc}); });
}
