#include "cli/cluster/local/postgres_installation.hpp"

#include <sakia/error.hpp>
#include "cli/cluster/local/server_program.hpp"
#include "core/file.hpp"
#include "core/paths.hpp"
#include "core/subprocess.hpp"

#include <algorithm>
#include <charconv>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

constexpr int oldest_postgres = 15;

/// The first number in `text`, or 0.
int major_version_in(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_of("0123456789"), text.size()));
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

/// 0 if the folder has no server that runs.
int version_of_postgres(const fs::path& programs) {
  if (!find_program(programs / "postgres") || !find_program(programs / "initdb")) return 0;
  const CommandResult said =
      run_command({{programs / "postgres", "--version"}, "/", "/tmp", std::chrono::minutes{1}});
  return said.failure.empty() ? major_version_in(said.output) : 0;
}

/// The best first.
std::vector<fs::path> postgres_candidates() {
  std::vector<fs::path> folders;
  if (const auto program = find_program("postgres")) {
    folders.push_back(fs::canonical(*program).parent_path());
  }
  for (const fs::path& root : {fs::path{"/"}, install_prefix() / "tools/postgresql"}) {
    std::error_code absent;
    const fs::directory_iterator listing{root / "usr/lib/postgresql", absent};
    std::vector<fs::path> versions{fs::begin(listing), fs::end(listing)};
    std::ranges::sort(versions, std::ranges::greater{});
    for (const fs::path& version : versions) folders.push_back(version / "bin");
  }
  return folders;
}

}  // namespace

fs::path find_postgres(const fs::path& data) {
  const bool has_data = !data.empty() && fs::exists(data);
  const int wanted = has_data ? major_version_in(read_file(data / "PG_VERSION")) : 0;
  std::string others;
  for (const fs::path& programs : postgres_candidates()) {
    const int version = version_of_postgres(programs);
    if (has_data ? version != 0 && version == wanted : version >= oldest_postgres) return programs;
    if (version != 0) others += (others.empty() ? "" : " and ") + std::to_string(version);
  }
  if (!has_data)
    throw_not_installed(others.empty() ? "PostgreSQL" : "a PostgreSQL after " + others);
  const std::string version = std::to_string(wanted);
  throw Error{"PostgreSQL " + version + " made " + data.string() +
              ", and no other major version can open it, but this machine has " +
              (others.empty() ? "none" : "only " + others) + "; install PostgreSQL " + version +
              " (on Debian: apt-get install postgresql-" + version +
              "), or convert the folder with pg_upgrade"};
}

}  // namespace sakia::impl
