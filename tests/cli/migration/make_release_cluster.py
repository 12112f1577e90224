"""Wrote release-cluster.txt. That file stands for what users have stored, so never write it again.

With a build of the commit a794956, and with etcd and redis-server on PATH:

    SAKIA_BIN=RELEASE/build/bin/sakia PYTHONPATH=../../support python3 make_release_cluster.py DIR

It leaves the stopped cluster's data folder in DIR, and prints the file.
"""

import base64
import contextlib
import http.client
import json
import signal
import socket
import ssl
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import sample_apps
from fixture_text import RedisClient, as_bytes, to_word
from server_support import TOKEN, Server
from support import PATIENCE, command, environment, wait_until

HEAD = """\
# What `sakia cluster up` of the commit a794956 stored. Never change it.
# make_release_cluster.py wrote it, and fixture_text.py has the format."""


def connect(folder, store):
    address = tomllib.loads((folder / "node-1.toml").read_text())["cluster"][store]["address"]
    context = ssl.create_default_context(cafile=folder / "certs/ca.pem")
    context.load_cert_chain(folder / "certs/node-1.pem", folder / "certs/node-1.key")
    plain = socket.create_connection(address.split(":"), PATIENCE)
    return context.wrap_socket(plain, server_hostname="127.0.0.1")


def etcd_rows(folder, password):
    def post(path, request, headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1")) as connection:
            connection.sock = connect(folder, "etcd")
            connection.request("POST", f"/v3/{path}", json.dumps(request), headers)
            return json.loads(connection.getresponse().read())

    token = post("auth/authenticate", {"name": "root", "password": password}, {})["token"]
    listing = post("kv/range", {"key": "AA==", "range_end": "AA=="}, {"Authorization": token})
    yield ["revision", listing["header"]["revision"]]
    for entry in listing["kvs"]:
        if "lease" not in entry:  # The others go with their nodes.
            yield ["etcd", base64.b64decode(entry["key"]), base64.b64decode(entry["value"])]


def main(data):
    first = Server()  # Never started: it only makes calls.
    with socket.create_server(("127.0.0.1", 0)) as free:
        first.port = free.getsockname()[1]
    options = ("--nodes", 2, "--listen", f"127.0.0.1:{first.port}", "--data-dir", data)
    variables = environment({"SAKIA_TOKEN": TOKEN})

    def is_healthy():
        with contextlib.suppress(ConnectionError):
            return first.request("GET", "/healthz").status == 200

    with subprocess.Popen(command(("cluster", "up", *options)), env=variables) as cluster:
        try:
            wait_until(is_healthy, "the cluster is up")
            ids = sample_apps.fill(first)
            folder = data / "cluster"
            password = (folder / "password").read_text().strip()

            def has_unlisted():
                return all(row[1] != b"sakia/apps/gone" for row in etcd_rows(folder, password))

            wait_until(has_unlisted, "the deleted app is off the list")
            rows = [["time", time.time_ns()], *(["request", *one] for one in ids.items())]
            rows += etcd_rows(folder, password)
            with contextlib.closing(RedisClient(connect(folder, "redis"))) as redis:
                redis.ask("AUTH", password)
                rows += (["redis", *row] for row in redis.dump())
        finally:
            cluster.send_signal(signal.SIGTERM)
    print(HEAD, *(" ".join(to_word(as_bytes(word)) for word in row) for row in rows), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
