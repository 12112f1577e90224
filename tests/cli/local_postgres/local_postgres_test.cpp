#include "tests/support/local_postgres.hpp"

#include "cli/cluster/local/postgres_installation.hpp"
#include "core/file.hpp"

#include <sys/shm.h>

#include <sstream>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class LocalPostgresTest : public testing::Test {
 protected:
  LocalPostgresTest() { fs::permissions(scratch.path, fs::perms::owner_all); }

  static std::string psql(const std::string& connection, const std::string& query) {
    return run_command({{find_postgres() / "psql", "-XAtqw", "-d", connection, "-c", query},
                        "/",
                        "/tmp",
                        1min})
        .output;
  }

  /// The ID of its System V segment, which is last on the seventh line.
  [[nodiscard]] int shared_memory() const {
    std::istringstream lines{read_file(folder / "data/postmaster.pid")};
    std::string line;
    for (int skipped = 0; skipped < 7; ++skipped) std::getline(lines, line);
    return std::stoi(line.substr(line.rfind(' ')));
  }

  static bool has_segment(int id) {
    shmid_ds status{};
    return ::shmctl(id, IPC_STAT, &status) == 0;
  }

  const Scratch scratch;
  const fs::path folder = postgres_folder(scratch.path / "it's here");
};

TEST_F(LocalPostgresTest, KeepsCommitsThroughKillsAndLeavesNoSharedMemory) {
  LocalServer server{LocalServer::Kind::postgres, folder};
  const std::string& connection = server.connection_string();
  EXPECT_EQ(psql(connection, "create table kept as select 7; show fsync"), "on\n");
  const int first = shared_memory();
  ::kill(pid_of(server), SIGKILL);
  server.restart();
  EXPECT_EQ(psql(connection, "table kept"), "7\n");
  const int second = shared_memory();
  EXPECT_TRUE(has_segment(second));
  server.kill();
  EXPECT_FALSE(has_segment(first));
  EXPECT_FALSE(has_segment(second));
}

TEST_F(LocalPostgresTest, AsksForACertificateAndThePassword) {
  const LocalServer server{LocalServer::Kind::postgres,
                           folder,
                           {.tls = scratch.certificate("ours"), .password = postgres_password}};
  const std::string& connection = server.connection_string();
  EXPECT_EQ(psql(connection, "select 1"), "1\n");
  EXPECT_THAT(psql(connection + " password=wrong", "select 1"), HasSubstr("authentication failed"));
  EXPECT_THAT(psql(connection + " sslcert=none", "select 1"), HasSubstr("client certificate"));
  EXPECT_THAT(psql(connection + " sslmode=disable", "select 1"), HasSubstr("no encryption"));
}

TEST_F(LocalPostgresTest, RefusesTheFolderOfAnotherMajorVersion) {
  replace_file(folder / "data/PG_VERSION", "99\n");
  const auto start = [&] { LocalServer{LocalServer::Kind::postgres, folder}; };
  EXPECT_THAT(start, fails_with("apt-get install postgresql-99"));
}

}  // namespace
}  // namespace sakia::impl
