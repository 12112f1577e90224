"""What the tests of `cluster migrate` and of `restore` share."""

import contextlib
import itertools
import signal
import socket
import socketserver
import threading

from cluster_support import Cluster, to_toml
from edge_support import EDGE
from server_support import TOKEN, Server
from support import PATIENCE, TestCase, wait_until


@contextlib.contextmanager
def gate_to(store, sign, passes=0):
    """A way to `store` with an `address`.

    Once `sign` is sent more than `passes` times, it is `reached`, and blocked until it is `opened`.
    """
    count = itertools.count(1)

    def relay(source, sink):
        last = b""
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if sign in last + data and next(count) > passes:
                    gate.reached.set()
                    if not gate.opened.wait(PATIENCE):
                        return
                sink.sendall(data)
                last = data[1 - len(sign) :]
            sink.shutdown(socket.SHUT_WR)

    class Passage(socketserver.BaseRequestHandler):
        def handle(self):
            with store.connect() as upstream:
                threading.Thread(target=relay, args=(self.request, upstream), daemon=True).start()
                relay(upstream, self.request)

    class Gate(socketserver.ThreadingTCPServer):
        daemon_threads = True
        reached = threading.Event()
        opened = threading.Event()

    with Gate(("127.0.0.1", 0), Passage) as gate:
        gate.address = f"127.0.0.1:{gate.server_address[1]}"
        threading.Thread(target=gate.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield gate
        finally:
            gate.shutdown()


class MoveTest(TestCase):
    def empty_cluster(self, secure=False):
        """It has the nodes a and b, which have not started."""
        options = ("--executors", 2, *EDGE)
        cluster = self.enterContext(Cluster(0, *options, secure=secure, namespaces=False))
        for _ in range(2):
            cluster.new_node()
        return cluster

    def config_of(self, node, **changes):
        """The options that name a file with the node's settings."""
        settings = {k: v for k, v in (node.settings | changes).items() if v is not None}
        text = f"data_dir = {to_toml(node.data)}\ncluster = {to_toml(settings)}\n"
        return "--config", self.write("node.toml", text)

    def kill_at(self, gate, *arguments):
        process = self.start(*arguments)
        wait_until(lambda: gate.reached.is_set() or process.poll() is not None, "it is at the gate")
        self.assertIsNone(process.poll(), "it has ended before the gate")
        process.kill()
        self.assertEqual(process.wait(PATIENCE), -signal.SIGKILL)

    def assert_refuses_to_start(self, node, words):
        self.assertNotEqual(node.launch().wait(PATIENCE), 0)
        self.assertIn(words, node.log())

    def assert_says(self, done, *words):
        self.assertEqual(done.returncode, 0, done.stderr.decode())
        for word in words:
            self.assertIn(word, done.stdout.decode())

    def cluster_up(self, data):
        """Gives a `Server` for its first node, whose process and log are the whole cluster's."""
        first = Server()
        self.addCleanup(first.__exit__)
        holder = self.enterContext(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        first.port = holder.getsockname()[1]
        options = ("--nodes", 1, "--listen", f"127.0.0.1:{first.port}", "--data-dir", data, *EDGE)
        with (first.folder / "log").open("wb") as log:
            env = {"SAKIA_TOKEN": TOKEN, "SAKIA_LOG": "info"}
            first.process = self.start("cluster", "up", *options, env=env, stderr=log)

        def is_ready():
            self.assertIsNone(first.process.poll(), first.log())
            return "is ready at" in first.log()

        wait_until(is_ready, "the cluster is ready")
        return first
