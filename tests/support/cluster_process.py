"""The processes of a test's cluster."""

import contextlib
import os
import signal
import socket
import ssl
import subprocess
from pathlib import Path
from typing import Protocol

from cluster_network import Machine, Network, find_program
from support import PATIENCE, SAKIA, wait_until

PASSWORD = "password for tests"


def descendants_of(ancestor: int) -> list[int]:
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            fields = stat.read_text(errors="replace").rpartition(") ")[2].split()
            parents[int(stat.parent.name)] = int(fields[1])
    family = [ancestor]
    for member in family:
        family += (pid for pid, parent in parents.items() if parent == member)
    return family[1:]


class Site(Protocol):
    """What a server needs of its `Cluster`."""

    network: Network
    folder: Path
    is_secure: bool

    def certify(self, name: str, machine: Machine) -> dict[str, Path]: ...


class Process:
    """What can happen to a node, and to a server that nodes need."""

    machine: Machine
    process: subprocess.Popen[bytes] | None = None

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def kill(self) -> None:
        if self.process is not None and self.is_running:
            self._signal_all(signal.SIGKILL)
            self.process.wait(PATIENCE)

    def freeze(self) -> None:
        """Stops it with all its executors, and returns once it stands still."""
        assert self.process is not None
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WNOWAIT)  # So it can be repeated.
        self._signal_all(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal_all(signal.SIGCONT)

    def _signal_all(self, how: signal.Signals) -> None:
        assert self.process is not None
        for pid in (self.process.pid, *descendants_of(self.process.pid)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, how)


class Store(Process):
    """After `kill`, `start` brings it back with its address and data."""

    name: str
    package: str
    program: str
    ready_sign: str

    def __init__(self, cluster: Site) -> None:
        self.machine = cluster.network.add_machine()
        self.port = self.machine.reserve_port()
        self.address = f"{self.machine.ip}:{self.port}"
        self.folder = cluster.folder / self.name
        self.folder.mkdir(mode=0o700)
        self.tls = cluster.certify(self.name, self.machine) if cluster.is_secure else {}

    def arguments(self) -> list[object]:
        raise NotImplementedError

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def start(self, *more: object) -> None:
        unpacked = SAKIA.parents[1] / "tools" / self.package / "usr/bin" / self.program
        program = find_program(self.program) or unpacked
        with (self.folder / "log").open("wb") as log:
            self.process = self.machine.spawn(
                [program, *self.arguments(), *more], stdout=log, stderr=log, env={}
            )

        def is_ready() -> bool:
            assert self.is_running, f"{self.name} has ended: {self.log()}"
            return self.ready_sign in self.log()

        wait_until(is_ready, f"{self.name} serves")

    def restart(self) -> None:
        self.kill()
        self.start()

    def connect(self) -> socket.socket:
        with self.machine.entered():
            plain = socket.create_connection((self.machine.ip, self.port), PATIENCE)
        if not self.tls:
            return plain
        context = ssl.create_default_context(cafile=self.tls["authority"])
        context.load_cert_chain(self.tls["certificate"], self.tls["key"])
        return context.wrap_socket(plain, server_hostname=self.machine.ip)
