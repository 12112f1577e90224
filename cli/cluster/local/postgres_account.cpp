#include "cli/cluster/local/postgres_account.hpp"

#include <sakia/error.hpp>
#include "core/fd.hpp"
#include "core/paths.hpp"

#include <linux/capability.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

namespace sakia::impl {

PostgresAccount::PostgresAccount() : is_other_{::geteuid() == 0} {
  if (!is_other_) return;
  for (const char* name : {"postgres", "nobody"}) {
    passwd entry{};
    passwd* found = nullptr;
    std::array<char, 4096> strings{};
    ::getpwnam_r(name, &entry, strings.data(), strings.size(), &found);
    if (found == nullptr) continue;
    user_ = found->pw_uid;
    group_ = found->pw_gid;
    return;
  }
  throw Error{"PostgreSQL cannot run as root, and this machine has no user postgres or nobody"};
}

void PostgresAccount::give(const std::filesystem::path& folder) const {
  struct stat status {};
  if (!is_other_ || (::stat(folder.c_str(), &status) == 0 && status.st_uid == user_)) return;
  const auto change = [&](const std::filesystem::path& path) {
    if (::lchown(path.c_str(), user_, group_) == 0) return;
    throw_errno("cannot give " + path.string() + " to PostgreSQL's user");
  };
  for (const auto& entry : std::filesystem::recursive_directory_iterator{folder}) change(entry);
  change(canonical(folder));  // Last, since it marks the work as done.
}

std::vector<std::string> PostgresAccount::command(const std::filesystem::path& program) const {
  if (!is_other_) return {program};
  auto setpriv = find_program("setpriv");
  if (!setpriv) setpriv = find_program("/usr/bin/setpriv");
  if (!setpriv) {
    throw Error{
        "cannot find setpriv, which starts PostgreSQL as another user than root; install "
        "util-linux, or run this as another user"};
  }
  // Its data, its key and even its program may lie in folders that only root can enter, and those
  // stay closed to the user's other processes. Containers often grant only the wider capability.
  const std::string capability =
      ::prctl(PR_CAPBSET_READ, CAP_DAC_READ_SEARCH) == 1 ? "dac_read_search" : "dac_override";
  return {*setpriv,
          "--reuid=" + std::to_string(user_),
          "--regid=" + std::to_string(group_),
          "--clear-groups",
          "--no-new-privs",
          "--inh-caps=-all,+" + capability,
          "--ambient-caps=+" + capability,
          "--securebits=+no_setuid_fixup",  // Or access() would leave the capability out.
          program};
}

}  // namespace sakia::impl
