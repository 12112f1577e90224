"""A file sink in a cluster."""

import functools

from cluster_case import insist
from cluster_support import SETTLING, Cluster, to_toml
from server_support import Server
from sink_support import drain, locked, sink_app, words_of
from support import TestCase, sakia, wait_until


class ClusterSinks(TestCase):
    def send(self, count):
        for _ in range(count):
            name = f"w{len(self.sent)}"
            key = {"Idempotency-Key": name}
            insist(functools.partial(self.gateway.call, "lines", name.encode(), key)).expect(200)
            self.sent.append(name)

    def await_move(self, former):
        wait_until(lambda: self.cluster.owner_of("lines") is not former, "it moves", SETTLING)
        return self.cluster.owner_of("lines")

    def test_each_object_is_written_once_by_whichever_home(self):
        roles = ["gateway", *["coordinator worker"] * 3]
        self.cluster = self.enterContext(Cluster(roles, shared=self.folder))
        self.gateway, self.sent, file = self.cluster.nodes[0], [], self.folder / "out"
        self.gateway.deploy("lines", sink_app(path=file))
        first = self.cluster.owner_of("lines")
        self.send(10)
        with locked(file):
            self.send(5)
            first.kill()
        second = self.await_move(first)
        self.send(10)
        insist(lambda: drain(self.gateway)).expect(204)

        with locked(file):
            self.send(5)
            second.freeze()  # It has a write that it goes on with when it wakes.
        self.assertEqual(words_of(file), self.sent[:-5])
        self.await_move(second)
        self.send(10)
        wait_until(lambda: words_of(file) == self.sent, "the third home has written", SETTLING)
        second.thaw()
        self.cluster.await_members(*(node for node in self.cluster.nodes if node is not first))
        self.send(10)
        insist(lambda: drain(self.gateway)).expect(204)
        self.assertEqual(words_of(file), self.sent)

    def test_a_servers_backlog_is_restored_into_a_cluster(self):
        file, backup = self.folder / "out", self.folder / "backup"
        with Server(shared=self.folder) as server:
            server.deploy("lines", sink_app(path=file))
            server.call("lines", b"one").expect(200)
            drain(server).expect(204)
            with locked(file):
                server.call("lines", b"two three").expect(200)
                self.assertEqual(sakia("backup", backup, env=server.client_env).returncode, 0)
                server.kill()

        cluster = self.enterContext(Cluster(0, shared=self.folder, secure=False, namespaces=False))
        node = cluster.new_node()
        settings = {key: value for key, value in node.settings.items() if value is not None}
        config = f"data_dir = {to_toml(node.data)}\ncluster = {to_toml(settings)}\n"
        done = sakia("restore", backup, "--config", self.write("node.toml", config))
        self.assertEqual(done.returncode, 0, done.stderr)
        node.start()
        insist(lambda: drain(node)).expect(204)
        self.assertEqual(words_of(file), ["one", "two", "three"])
