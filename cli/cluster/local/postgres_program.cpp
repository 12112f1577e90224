#include "cli/cluster/local/postgres_program.hpp"

#include <sakia/error.hpp>
#include "cli/cluster/local/child.hpp"
#include "cli/cluster/local/postgres_account.hpp"
#include "cli/cluster/local/postgres_installation.hpp"
#include "cli/cluster/local/server_log_file.hpp"
#include "core/file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

constexpr Duration postgres_start_time = std::chrono::minutes{10};  ///< It may replay much WAL.

std::string with_backslashes(std::string_view text, char special) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == special || letter == '\\') escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

void write_private_file(const fs::path& path, std::string_view text) {
  const Fd file{::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)};
  if (!file) throw_errno("cannot write " + path.string());
  write_all(file.get(), text, path.native());
}

}  // namespace

void make_postgres_data(const fs::path& folder, const std::string& password) {
  if (fs::exists(folder / "data")) return;
  ServerLogFile log{folder / "log"};
  const Fd output = log.open_for_run();
  const fs::path draft = fs::absolute(folder) / "data.new";
  const fs::path password_file = fs::absolute(folder) / "password.new";
  const PostgresAccount account;
  fs::remove_all(draft);
  fs::create_directory(draft);
  account.give(draft);
  ServerProgram initdb{.command = account.command(find_postgres() / "initdb")};
  initdb.add({"--pgdata", draft, "--username=sakia", "--auth=reject", "--data-checksums"});
  initdb.add({"--no-locale", "--encoding=UTF8", "--no-instructions"});
  if (!password.empty()) {
    write_private_file(password_file, password + "\n");
    initdb.add({"--pwfile", password_file});
  }
  std::array<char*, 1> environment{};
  const Child child{initdb.command, environment.data(), output, SIGQUIT};
  const std::optional<int> status = child.await_exit(postgres_start_time);
  fs::remove(password_file);
  if (status != 0) throw Error{"cannot make PostgreSQL's data folder; " + log.last_words()};
  fs::rename(draft, folder / "data");
  // Or a power cut could bring the old name back, and the next start would erase the folder.
  for (const fs::path& changed : {folder, folder / ".."}) {
    const Fd opened{::open(changed.c_str(), O_RDONLY | O_CLOEXEC)};
    if (!opened || ::fsync(opened.get()) != 0) throw_errno("cannot sync " + changed.string());
  }
}

ServerProgram postgres_program(const fs::path& folder, const ReservedPort& port,
                               const ServerOptions& options) {
  const fs::path data = fs::absolute(folder) / "data";
  const fs::path rules = fs::absolute(folder) / "pg_hba.conf";
  const std::optional<TlsFiles>& tls = options.tls;
  make_postgres_data(folder, options.password);
  const fs::path programs = find_postgres(data);
  const PostgresAccount account;
  account.give(data);
  const std::string method = options.password.empty() ? "trust" : "scram-sha-256";
  write_private_file(rules, tls ? "hostssl all all all " + method + " clientcert=verify-ca\n"
                                : "host all all all " + method + "\n");
  write_private_file(folder / "pgpass",
                     "*:*:*:*:" + with_backslashes(options.password, ':') + "\n");

  // SIGKILL would leave its shared memory behind. SIGQUIT ends it at once too, with no checkpoint.
  ServerProgram postgres{.name = "PostgreSQL",
                         .command = account.command(programs / "postgres"),
                         .ready_sign = "database system is ready to accept",
                         .start_time = postgres_start_time,
                         .kill_signal = SIGQUIT,
                         .stop_signal = SIGINT,
                         .pid_file = data / "postmaster.pid"};
  postgres.add({"-D", data, "--hba_file=" + rules.string(), "--cluster_name=" + port.address()});
  postgres.add({"--listen_addresses=127.0.0.1", "--port=" + std::to_string(port.number())});
  // All that it makes stays in its folder. An unpacked package may lack LLVM.
  postgres.add({"--unix_socket_directories=", "--dynamic_shared_memory_type=mmap", "--jit=off"});
  if (!tls) return postgres;
  postgres.add({"--ssl=on", "--ssl_ca_file=" + fs::absolute(tls->authority).string(),
                "--ssl_cert_file=" + fs::absolute(tls->certificate).string(),
                "--ssl_key_file=" + fs::absolute(tls->key).string()});
  return postgres;
}

std::string postgres_connection_string(const fs::path& folder, const ReservedPort& port,
                                       const ServerOptions& options) {
  const auto file = [](const std::string& key, const fs::path& path) {
    return " " + key + "='" + with_backslashes(fs::absolute(path).native(), '\'') + "'";
  };
  const std::string plain = "host=127.0.0.1 port=" + std::to_string(port.number()) +
                            " user=sakia dbname=postgres gssencmode=disable" +
                            file("passfile", folder / "pgpass");
  const std::optional<TlsFiles>& tls = options.tls;
  if (!tls) return plain + " sslmode=disable";
  return plain + " sslmode=verify-full" + file("sslrootcert", tls->authority) +
         file("sslcert", tls->certificate) + file("sslkey", tls->key);
}

}  // namespace sakia::impl
