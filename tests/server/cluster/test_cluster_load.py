"""A node's load counts all its apps."""

import itertools

from cluster_case import nodes_that_ran
from cluster_support import SETTLING, Cluster
from support import APPS, TestCase, open_to_functions, wait_until


class LoadTest(TestCase):
    def test_requests_avoid_a_node_that_another_app_fills(self):
        shared = open_to_functions(self.folder)
        cluster = self.enterContext(Cluster(2, "--executors", 1, shared=shared))
        gateway = cluster.nodes[0]
        apps_of = {}
        for name in (f"app-{number}" for number in itertools.count()):
            gateway.deploy(name, APPS / "workshop")
            home = cluster.owner_of(name)
            if (other := apps_of.setdefault(home, name)) != name:
                break

        def runs_at_home():
            request = gateway.submit(name, b"x")
            gateway.result(request).expect(200)
            wait_until(lambda: nodes_that_ran(gateway, request, "mirror"), "its attempt is known")
            return nodes_that_ran(gateway, request, "mirror") == {home.name}

        self.assertTrue(runs_at_home())
        gate = shared / "gate"
        blocked = gateway.submit(other, bytes(gate), entry="block")
        wait_until(lambda: not runs_at_home(), "its requests go to the idle node", SETTLING)
        gate.touch()
        gateway.result(blocked).expect(200)
        wait_until(runs_at_home, "its requests stay at home again", SETTLING)
