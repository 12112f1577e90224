"""A file sink whose app's home is killed and frozen."""

import functools

from cluster_case import insist
from cluster_support import SETTLING, Cluster
from sink_support import drain, locked, sink_app, words_of
from support import TestCase, wait_until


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
