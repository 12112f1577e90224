"""A real cluster for tests: etcd, PostgreSQL and `sakia serve` nodes, each on its own machine.

    cluster = self.enterContext(Cluster(3, "--executors", 1, settings={"forward_after": "0s"}))
    a, b, c = cluster.nodes          # Each is a `Server`.
    a.deploy("mirror", APPS / "mirror")
    cluster.owner_of("mirror").kill()

A node takes calls on its own machine's loopback, so a test reaches it through a partition too. To
run a client there, use `node.sakia(...)` or `with node.machine.entered():`.

Sandboxes are on. A function gets its node's name from the expression `NODE_NAME`.
"""

import base64
import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import tempfile
import textwrap
import unittest
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from cluster_network import Machine, Network
from cluster_process import PASSWORD, Process, Store
from cluster_process import descendants_of as descendants_of
from postgres_support import Postgres, connection_string
from server_support import SHARDS, Server, sandbox_table
from support import (
    Finished,
    command,
    environment,
    sakia,
    wait_until,
)

SETTLING = 30  # Seconds, for what takes a few.
EVERY_SHARD = {"short_call": "1h"}  # Settings with which all shards take any call.
NODE_NAME = 'next(__import__("pathlib").Path("/tmp").glob("sakia-node-*/*")).name'


def to_toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key} = {to_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, default=str)


class Etcd(Store):
    name, package, program, ready_sign = "etcd", "etcd-server", "etcd", "serving client traffic"

    def __init__(self, cluster: "Cluster") -> None:
        super().__init__(cluster)
        self._peer_url = f"http://{self.machine.ip}:{self.machine.reserve_port()}"
        self._has_users = False

    def arguments(self) -> list[object]:
        url = f"{'https' if self.tls else 'http'}://{self.address}"
        flags = {
            "data-dir": self.folder / "data",
            "listen-client-urls": url,
            "advertise-client-urls": url,
            "listen-peer-urls": self._peer_url,
            "initial-advertise-peer-urls": self._peer_url,
            "initial-cluster": f"default={self._peer_url}",
            "heartbeat-interval": 20,
            "election-timeout": 200,
            "bcrypt-cost": 4,
            "logger": "zap",
        }
        if self.tls:
            flags |= {"client-cert-auth": "true", "trusted-ca-file": self.tls["authority"]}
            flags |= {"cert-file": self.tls["certificate"], "key-file": self.tls["key"]}
        return [f"--{name}={value}" for name, value in flags.items()]

    def ask(self, path: str, **request: object) -> Any:
        """A call to its JSON gateway, as the user root."""
        login = {"name": "root", "password": PASSWORD}
        token = self._post("auth/authenticate", login)["token"] if self._has_users else ""
        return self._post(path, request, {"Authorization": token} if token else {})

    def _post(self, path: str, request: object, headers: Mapping[str, str] = {}) -> Any:
        with contextlib.closing(http.client.HTTPConnection(self.address)) as connection:
            connection.sock = self.connect()
            connection.request("POST", f"/v3/{path}", json.dumps(request), headers)
            response = connection.getresponse()
            body = response.read()
        assert response.status == 200, body
        return json.loads(body)

    def add_users(self) -> None:
        """The user sakia gets only the rights that docs/cluster.md asks for."""
        self.ask("auth/role/add", name="sakia")
        rights = {"permType": "READWRITE", **self._range("sakia/")}
        self.ask("auth/role/grant", name="sakia", perm=rights)
        for user in ("root", "sakia"):
            self.ask("auth/user/add", name=user, password=PASSWORD)
            self.ask("auth/user/grant", user=user, role=user)
        self.ask("auth/enable")
        self._has_users = True

    @staticmethod
    def _range(folder: str) -> dict[str, str]:
        ends = {"key": folder, "range_end": folder[:-1] + "0"}
        return {name: base64.b64encode(key.encode()).decode() for name, key in ends.items()}

    def entries(self, folder: str) -> dict[str, Any]:
        """The JSON values under `folder`, which ends in a slash, by the rest of their keys."""
        return {
            base64.b64decode(entry["key"]).decode().removeprefix(folder): json.loads(
                base64.b64decode(entry["value"])
            )
            for entry in self.ask("kv/range", **self._range(folder)).get("kvs", [])
        }


class Node(Process, Server):
    """`settings` is its [cluster] table, and may be changed before each `start`."""

    def __init__(self, cluster: "Cluster", name: str, *options: object) -> None:
        Server.__init__(self, *cluster.options, *options, env=cluster.env)
        self.name = name
        self.machine = cluster.network.add_machine()
        # Its functions learn its name from this file. Their sandbox shows no other node's.
        self._name_folder = tempfile.TemporaryDirectory(prefix="sakia-node-", dir="/tmp")
        name_file = Path(self._name_folder.name, name)
        name_file.touch()
        self.config = textwrap.dedent(cluster.config) + sandbox_table(cluster.shared, name_file)
        self.settings: dict[str, Any] = {"node": name, "host": self.machine.ip}
        self.settings["etcd"] = {"address": cluster.etcd.address}
        self.settings["postgres"] = connection_string(cluster.postgres, *cluster.standbys)
        if cluster.is_secure:
            cluster.certify(name, self.machine)
            self.settings["tls"] = cluster.certificates
            self.settings["etcd"] |= {"user": "sakia", "password": PASSWORD}
            self.settings["etcd"]["tls"] = cluster.certificates
        elif self.machine.namespace is not None:
            self.settings["insecure"] = True

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._name_folder.cleanup()

    def __repr__(self) -> str:
        return self.name

    def launch(self) -> subprocess.Popen[bytes]:
        """Starts it without waiting, as for one that should refuse to start."""
        settings, options = self.settings, self.options
        if SHARDS and "--shards" not in options:
            options += ("--shards", SHARDS)
            if "forward_after" not in settings:  # Only the first shard forwards.
                settings = EVERY_SHARD | settings
        table = (f"{k} = {to_toml(v)}\n" for k, v in settings.items() if v is not None)
        config = self.folder / "server.toml"
        config.write_text(f"{self.config}\n[cluster]\n{''.join(table)}")
        place = ("--listen", f"127.0.0.1:{self.port}", "--data-dir", self.data, "--config", config)
        with (self.folder / "log").open("wb") as log:
            self.process = self.machine.spawn(
                command(("serve", *place, *options)), env=environment(self.env), stderr=log
            )
        return self.process

    def await_health(self) -> None:
        def is_healthy() -> bool:
            assert self.is_running, f"{self.name} has ended: {self.log()}"
            if not (found := re.search(r"listening on http://127\.0\.0\.1:(\d+)", self.log())):
                return False
            self.port = int(found[1])
            try:
                return self.request("GET", "/healthz", token=None).status == 200
            except ConnectionResetError:  # A node that takes the cluster's time starts over.
                return False

        wait_until(is_healthy, f"{self.name} is healthy", SETTLING)

    def start(self) -> None:
        """Returns once it is healthy. It keeps its port, name and data folder."""
        self.launch()
        self.await_health()

    def drain(self) -> int:
        """Gives its exit status."""
        return self.stop(signal.SIGTERM)

    def connect(self) -> http.client.HTTPConnection:
        connection = Server.connect(self)
        with self.machine.entered():
            connection.connect()
        return connection

    def sakia(self, *arguments: object, **options: Any) -> Finished:
        """A client's command, against this node."""
        with self.machine.entered():
            return sakia(*arguments, env=self.client_env, **options)


class Cluster:
    """Use it in `with`, or with `enterContext` or `enterClassContext`, which start it.

    `nodes` is their number, or the roles of each, such as `["gateway coordinator", "worker"]`. They
    are named a, b, c and so on. All get `options` for `sakia serve`, the text `config` at the top
    of their file, and `settings` in its [cluster] table, where None removes a key. With `secure`,
    all connections have mutual TLS, and etcd and PostgreSQL have users with passwords. Functions
    on all nodes can write to the folder `shared`. PostgreSQL has so many `standbys`, and a commit
    waits for one of them.
    """

    def __init__(
        self,
        nodes: int | Sequence[str] = 3,
        *options: object,
        settings: Mapping[str, object] = {},
        config: str = "",
        shared: Path | None = None,
        env: Mapping[str, object] = {},
        secure: bool = True,
        namespaces: bool = True,
        standbys: int = 0,
    ) -> None:
        self.options, self.settings, self.config, self.env = options, settings, config, env
        self.shared = shared
        self.is_secure = secure
        self.nodes: list[Node] = []  # Also those that have ended.
        self._first_roles = [""] * nodes if isinstance(nodes, int) else nodes
        self._wants_namespaces = namespaces
        self._standby_names = [f"standby{number}" for number in range(1, standbys + 1)]

    def __enter__(self) -> Self:
        self._cleanup = contextlib.ExitStack()
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if os.environ.get("SAKIA_TEST_LOGS"):
            print(self.logs())
        self._cleanup.close()

    def _start(self) -> None:
        temporary = tempfile.TemporaryDirectory(prefix="sakia-cluster-")
        self.folder = Path(self._cleanup.enter_context(temporary))
        self.certificates = self.folder / "certs"
        self.network = Network(self._wants_namespaces)
        self._cleanup.callback(self.network.close)
        self.etcd, self.postgres = Etcd(self), Postgres(self)
        for store in (self.etcd, self.postgres):
            self._cleanup.callback(store.kill)
            store.start()
        self.standbys = [
            self._cleanup.enter_context(Postgres(self, name, self.postgres))
            for name in self._standby_names
        ]
        if self.standbys:
            self.postgres.await_quorum(1, *self.standbys)
        if self.is_secure:
            self.etcd.add_users()
        for roles in self._first_roles:
            self.new_node(roles=roles).launch()
        for node in self.nodes:
            node.await_health()
        self.await_members(*self.nodes)

    def certify(self, name: str, machine: Machine) -> dict[str, Path]:
        made = sakia("cluster", "certs", self.certificates, f"{name}={machine.ip}")
        assert made.returncode == 0, made.stderr
        files = {"authority": "ca.pem", "certificate": f"{name}.pem", "key": f"{name}.key"}
        return {kind: self.certificates / file for kind, file in files.items()}

    def new_node(self, *options: object, roles: str = "", **settings: object) -> Node:
        """One that has not started."""
        node = Node(self, chr(ord("a") + len(self.nodes)), *options)
        self._cleanup.callback(node.__exit__)
        node.settings |= {"roles": roles.split() or None, **self.settings, **settings}
        self.nodes.append(node)
        return node

    def add(self, *options: object, roles: str = "", **settings: object) -> Node:
        """Starts one more node, and returns once it is healthy."""
        node = self.new_node(*options, roles=roles, **settings)
        node.start()
        return node

    def partition(self, one: Process, *others: Process) -> None:
        """Drops all packets between `one` and `others`: by default, every node and server.

        Without namespaces it skips the test.
        """
        self.need_namespaces()
        everyone = others or (*self.nodes, self.etcd, self.postgres, *self.standbys)
        self.network.cut(one.machine, [other.machine for other in everyone if other is not one])

    def need_namespaces(self) -> None:
        if reason := self.network.why_no_namespaces:
            raise unittest.SkipTest(f"it needs network namespaces, and {reason}")

    def heal(self) -> None:
        self.network.heal()

    def members(self) -> dict[str, Any]:
        """What etcd has about each live node, by name."""
        return self.etcd.entries("sakia/nodes/")

    def await_members(self, *nodes: Node) -> None:
        """Until exactly those are registered in etcd."""
        names = {node.name for node in nodes}
        wait_until(lambda: set(self.members()) == names, f"the members are {names}", SETTLING)

    def owner_of(self, app: str) -> Node:
        """The coordinator that has claimed it in etcd. It waits until there is one."""
        owners: dict[str, Any] = {}

        def is_owned() -> bool:
            owners.update(self.etcd.entries("sakia/owners/"))
            return app in owners

        wait_until(is_owned, f"{app} has an owner", SETTLING)
        return next(node for node in self.nodes if node.name == owners[app]["node"])

    def logs(self) -> str:
        """Those of all nodes, in the order of time. SAKIA_TEST_LOGS=1 prints them at the end."""
        started = (node for node in self.nodes if node.process is not None)
        lines = [(line, node.name) for node in started for line in node.log().splitlines()]
        return "\n".join(f"{name}: {line}" for line, name in sorted(lines))
