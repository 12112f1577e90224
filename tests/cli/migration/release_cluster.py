"""Loads release-cluster.txt into a real Redis and etcd."""

import base64
import contextlib
import time
from pathlib import Path

import msgpack
from cluster_process import PASSWORD, Store
from fixture_text import RedisClient, read_rows

ROWS = read_rows(Path(__file__).with_name("release-cluster.txt"))


def rows(kind):
    return [row[1:] for row in ROWS if row[0] == kind]


IDS = {name.decode(): request.decode() for name, request in rows(b"request")}


class Redis(Store):
    """In a secure cluster, the user sakia may only read."""

    name, package, program = "redis", "redis-server", "redis-server"
    ready_sign = "eady to accept connections"

    def arguments(self):
        words = ["--bind", self.machine.ip, "--dir", self.folder, "--save", ""]
        words += ["--appendonly", "yes", "--appendfsync", "no"]
        if not self.tls:
            return [*words, "--port", self.port]
        words += ["--port", 0, "--tls-port", self.port, "--tls-ca-cert-file", self.tls["authority"]]
        words += ["--tls-cert-file", self.tls["certificate"], "--tls-key-file", self.tls["key"]]
        words += ["--user", "sakia", "on", f">{PASSWORD}", "~sakia:*", "+@read", "+info"]
        return [*words, "--requirepass", PASSWORD]

    @contextlib.contextmanager
    def client(self):
        with contextlib.closing(RedisClient(self.connect())) as client:
            if self.tls:
                client.ask("AUTH", PASSWORD)
            yield client

    def load(self):
        with self.client() as client:
            for command in rows(b"redis"):
                client.ask(*command)


def load_etcd(etcd):
    """Also turns the cluster's clock back to the fixture's day, so nothing ever expires."""

    def put(key, value):
        entry = {"key": base64.b64encode(key).decode(), "value": base64.b64encode(value).decode()}
        return int(etcd.ask("kv/put", **entry)["header"]["revision"])

    for key, value in rows(b"etcd"):
        put(key, value)
    [[then]], [[revision]] = rows(b"time"), rows(b"revision")
    anchor = msgpack.packb([1, [[b"another boot", 0, time.time_ns()], int(then), 0, 0, b""]])
    while put(b"sakia/clock", anchor) < int(revision):
        pass
