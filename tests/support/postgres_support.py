"""A real PostgreSQL for tests, on a machine of its own, with its default settings.

    primary = cleanup.enter_context(Postgres(cluster))    # `with` starts it, and kills it.
    standbys = [cleanup.enter_context(Postgres(cluster, name, primary)) for name in ("s1", "s2")]
    primary.await_quorum(1, *standbys)
    node.settings["postgres"] = connection_string(primary, *standbys)
    primary.erase()
    fail_over(*standbys)

Nodes are the user sakia, who owns the database sakia and has no other rights. In a secure cluster,
a client needs the password and a certificate.
"""

import contextlib
import functools
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Self
from urllib.parse import quote, urlencode

from cluster_network import libc
from cluster_process import PASSWORD, Site, Store, descendants_of
from postgres_programs import (
    as_postgres,
    give_to_postgres,
    postgres_programs,
    run_as_postgres,
    template,
)
from support import PATIENCE, wait_until

IPC_RMID = 0
# SIGQUIT makes it end at once, and remove its shared memory. It may be frozen.
LAST_SIGNALS = (signal.SIGQUIT, signal.SIGCONT)


def has_ended(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(") ")[2][0] == "Z"
    except OSError:
        return True


def remove_shared_memory(data: Path) -> None:
    """That of a server which SIGKILL has ended."""
    with contextlib.suppress(FileNotFoundError, IndexError, ValueError):
        _, segment = (data / "postmaster.pid").read_text().splitlines()[6].split()
        libc.shmctl(int(segment), IPC_RMID, None)
    (data / "postmaster.pid").unlink(missing_ok=True)


class Postgres(Store):
    """With `primary`, it starts as a copy of that server, and is its standby."""

    ready_sign = "database system is ready to accept"

    def __init__(
        self, cluster: Site, name: str = "postgres", primary: "Postgres | None" = None
    ) -> None:
        self.name = name
        super().__init__(cluster)
        self.primary = primary
        self.data = self.folder / "data"
        give_to_postgres(self.folder)
        rule = "hostssl {} all all scram-sha-256 clientcert=verify-ca\n"
        rule = rule if self.tls else "host {} all all trust\n"
        rules = ["local all all trust\n", *map(rule.format, ("all", "replication"))]
        (self.folder / "pg_hba.conf").write_text("".join(rules))

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def __repr__(self) -> str:
        return self.name

    def arguments(self) -> list[object]:
        settings = {
            "listen_addresses": self.machine.ip,
            "port": self.port,
            "cluster_name": self.name,  # Its name as a standby.
            "hba_file": self.folder / "pg_hba.conf",
            "unix_socket_directories": self.folder,
            "dynamic_shared_memory_type": "mmap",  # A kill leaves nothing outside its folder.
            "jit": "off",  # An unpacked package may lack LLVM.
            "recovery_init_sync_method": "syncfs",  # One call, and not one for each file.
            "wal_keep_size": "256MB",  # For standbys, which have no slots.
            "wal_retrieve_retry_interval": "100ms",
        }
        if self.tls:
            settings |= {"ssl": "on", "ssl_ca_file": self.tls["authority"]}
            settings |= {"ssl_cert_file": self.tls["certificate"], "ssl_key_file": self.tls["key"]}
        return ["-D", self.data, *(f"--{name}={value}" for name, value in settings.items())]

    def start(self, *more: object) -> None:
        """`more` are settings for this run, such as "--fsync=off"."""
        if not self.data.exists():
            self._make_data()
        command = as_postgres(postgres_programs() / "postgres", *self.arguments(), *more)
        with (self.folder / "log").open("wb") as log:
            self.process = self.machine.spawn(command, LAST_SIGNALS, stdout=log, stderr=log, env={})

        def is_ready() -> bool:
            assert self.is_running, f"{self.name} has ended: {self.log()}"
            return self.ready_sign in self.log()

        wait_until(is_ready, f"{self.name} serves")

    def _make_data(self) -> None:
        if self.primary is None:
            run_as_postgres("/bin/cp", "-a", "--sparse=always", template(), self.data)
            return
        options = ("--checkpoint=fast", "--no-sync", "--no-manifest", "--write-recovery-conf")
        source = ("--dbname", connection_string(self.primary, user="postgres"))
        with self.machine.entered():
            run_as_postgres(
                postgres_programs() / "pg_basebackup", *options, *source, "-D", self.data
            )

    def kill(self) -> None:
        """All its processes at once, as a power cut would."""
        if self.process is None or not self.is_running:
            return
        self.freeze()  # So that it starts no more of them.
        family = descendants_of(self.process.pid)
        super().kill()
        wait_until(lambda: all(map(has_ended, family)), f"all of {self.name} has ended")
        remove_shared_memory(self.data)
        (self.folder / f".s.PGSQL.{self.port}.lock").unlink(missing_ok=True)

    def stop(self) -> None:
        """In good order."""
        assert self.process is not None
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(PATIENCE) == 0, self.log()

    def erase(self) -> None:
        """Kills it, and loses its disk. Its next start is empty, or a new copy of `primary`."""
        self.kill()
        shutil.rmtree(self.data)

    def sql(self, *commands: str, user: str = "postgres") -> str:
        """What psql prints in the database sakia: a line for each row, with | between columns.

        It works through a partition too.
        """
        words: list[object] = [postgres_programs() / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1"]
        words += ["-h", self.folder, "-p", self.port, "-U", user, "-d", "sakia"]
        words += (f"--command={command}" for command in commands)
        done = subprocess.run(
            list(map(str, words)), capture_output=True, text=True, env={}, timeout=PATIENCE
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def configure(self, **settings: str) -> None:
        """Changes settings that need no restart, for good. Returns once new sessions have them."""
        for name, value in settings.items():
            literal = value.replace("'", "''")
            self.sql(f"ALTER SYSTEM SET {name} = '{literal}'")
        loaded = self.sql("SELECT pg_conf_load_time()", "SELECT pg_reload_conf()").splitlines()[0]
        wait_until(lambda: self.sql("SELECT pg_conf_load_time()") != loaded, "it has reloaded")

    def set_quorum(self, count: int, *standbys: "Postgres") -> None:
        """From now on, a commit waits for any `count` of the standbys."""
        names = ", ".join(f'"{standby.name}"' for standby in standbys)
        self.configure(synchronous_standby_names=f"ANY {count} ({names})")

    def await_quorum(self, count: int, *standbys: "Postgres") -> None:
        """As `set_quorum`, and waits until those that run are streaming."""
        self.set_quorum(count, *standbys)
        query = "SELECT application_name FROM pg_stat_replication WHERE sync_state = 'quorum'"
        names = {standby.name for standby in standbys if standby.is_running}
        wait_until(lambda: names <= set(self.sql(query).split()), f"{names} are synchronous")

    def follow(self, primary: "Postgres") -> None:
        """Turns a running standby to another primary."""
        self.primary = primary
        self.configure(primary_conninfo=connection_string(primary, user="postgres"))

    def detach(self) -> None:
        """Makes a standby stop following, until `follow`."""
        self.configure(primary_conninfo="")
        wait_until(lambda: not self.sql("SELECT 1 FROM pg_stat_wal_receiver"), "it has let go")

    def promote(self) -> None:
        assert self.sql(f"SELECT pg_promote(true, {PATIENCE})") == "t"
        self.primary = None

    def wal_position(self) -> int:
        """How much of the log a standby has on its disk."""
        last = "greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn())"
        return int(self.sql(f"SELECT {last} - '0/0'"))


def connection_string(*servers: Postgres, user: str = "sakia", **more: object) -> str:
    """A URL for libpq. The client shows the certificate of the first server."""
    tls = servers[0].tls
    options: dict[str, object] = {"sslmode": "verify-full" if tls else "disable"}
    if tls:
        user += ":" + quote(PASSWORD)
        options |= {"sslrootcert": tls["authority"], "sslcert": tls["certificate"]}
        options |= {"sslkey": tls["key"]}
    hosts = ",".join(server.address for server in servers)
    return f"postgresql://{user}@{hosts}/sakia?{urlencode(options | more, quote_via=quote)}"


def fail_over(*standbys: Postgres) -> Postgres:
    """After the primary's end, promotes the standby that has most, with a quorum of one."""
    is_idle = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'RecoveryRetrieveRetryInterval'"
    for standby in standbys:
        wait_until(functools.partial(standby.sql, is_idle), f"{standby} has replayed all it has")
    best = max(standbys, key=Postgres.wal_position)
    others = [standby for standby in standbys if standby is not best]
    if others:
        best.set_quorum(1, *others)  # First, so that no commit is ever on one disk only.
    best.promote()
    for standby in others:
        standby.follow(best)
    return best
