"""Machines for a test: network namespaces on a bridge, or else just loopback.

A namespace has no name and no way out. It lives as long as its descriptor or a process in it, so
none outlasts the test.
"""

import contextlib
import ctypes
import fcntl
import functools
import os
import shutil
import signal
import socket
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

CLONE_NEWNET = 0x40000000
OWN_NAMESPACE = Path("/proc/thread-self/ns/net")
NOBODY = "02:00:00:00:00:00"  # No machine has this hardware address.
libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def find_program(name: str) -> str | None:
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")


@contextlib.contextmanager
def coming_back() -> Iterator[None]:
    """Afterwards, this thread is in the namespace that it is in now."""
    with OWN_NAMESPACE.open() as home:
        try:
            yield
        finally:
            if not os.path.samestat(os.fstat(home.fileno()), OWN_NAMESPACE.stat()):
                checked(libc.setns(home.fileno(), CLONE_NEWNET))


def new_namespace() -> int:
    with coming_back():
        checked(libc.unshare(CLONE_NEWNET))
        return os.open(OWN_NAMESPACE, os.O_RDONLY)


@functools.cache
def why_no_namespaces() -> str:
    """Empty if this process can make them. SAKIA_TEST_LOOPBACK=1 pretends that it cannot."""
    if os.environ.get("SAKIA_TEST_LOOPBACK"):
        return "SAKIA_TEST_LOOPBACK is set"
    try:
        os.close(new_namespace())
    except PermissionError:
        return "only root can make network namespaces"
    return ""


class Machine:
    def __init__(self, ip: str, namespace: int | None) -> None:
        self.ip = ip
        self.namespace = namespace
        self._held: list[Any] = []

    def close(self) -> None:
        for held in self._held:
            held.close()
        if self.namespace is not None:
            os.close(self.namespace)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """The sockets and processes that this thread makes meanwhile are on the machine."""
        with coming_back():
            if self.namespace is not None:
                checked(libc.setns(self.namespace, CLONE_NEWNET))
            yield

    def configure(self, *commands: str) -> None:
        """Runs commands of `ip`."""
        program = find_program("ip")
        assert program, "install iproute2"
        with self.entered():
            subprocess.run([program, "-batch", "-"], input="\n".join(commands).encode(), check=True)

    def reserve_port(self) -> int:
        """It stays free for a server that asks for it with SO_REUSEADDR."""
        with self.entered():
            self._held.append(holder := socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((self.ip, 0))
        return holder.getsockname()[1]

    def spawn(
        self,
        arguments: Sequence[object],
        last_signals: Sequence[signal.Signals] = (signal.SIGKILL,),
        **options: Any,
    ) -> subprocess.Popen[bytes]:
        """In a session of its own, which gets `last_signals` when the test ends in any way."""
        pipes = [os.pipe() for _ in last_signals]
        self._held += (os.fdopen(ours, "wb") for _, ours in pipes)
        lifelines = [theirs for theirs, _ in pipes]
        options |= {"stdin": lifelines[0], "pass_fds": lifelines[1:], "start_new_session": True}
        try:
            with self.entered():
                process = subprocess.Popen(list(map(str, arguments)), **options)
            for lifeline, how in zip(lifelines, last_signals, strict=True):
                fcntl.fcntl(lifeline, fcntl.F_SETOWN, -process.pid)
                fcntl.fcntl(lifeline, fcntl.F_SETSIG, how)
                fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        finally:
            for lifeline in lifelines:
                os.close(lifeline)
        return process


class Network:
    def __init__(self, wants_namespaces: bool = True) -> None:
        self.why_no_namespaces = why_no_namespaces() if wants_namespaces else "it is on loopback"
        self.machines: list[Machine] = []
        self._switch = Machine("", None if self.why_no_namespaces else new_namespace())
        self._cuts: set[tuple[Machine, Machine]] = set()
        if not self.why_no_namespaces:
            self._switch.configure("link add switch type bridge", "link set switch up")

    def close(self) -> None:
        for machine in (*self.machines, self._switch):
            machine.close()

    def add_machine(self) -> Machine:
        if self.why_no_namespaces:
            self.machines.append(Machine("127.0.0.1", None))
            return self.machines[-1]
        number = len(self.machines) + 1
        self.machines.append(machine := Machine(f"10.77.0.{number}", new_namespace()))
        place = f"/proc/{os.getpid()}/fd/{machine.namespace}"
        self._switch.configure(
            f"link add port{number} type veth peer name eth0 netns {place}",
            f"link set port{number} master switch up",
        )
        machine.configure(
            "link set lo up", f"address add {machine.ip}/24 dev eth0", "link set eth0 up"
        )
        return machine

    def cut(self, one: Machine, others: Sequence[Machine]) -> None:
        """Packets between `one` and `others` vanish from now on, with no error to the sender."""
        commands = {one: others} | {other: [one] for other in others}
        for here, there in commands.items():
            self._cuts.update((here, far) for far in there)
            here.configure(
                *(f"neighbour replace {far.ip} lladdr {NOBODY} dev eth0" for far in there)
            )

    def heal(self) -> None:
        while self._cuts:
            here, far = self._cuts.pop()
            here.configure(f"neighbour delete {far.ip} dev eth0")
