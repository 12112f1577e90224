"""An exported flow and a bucket actor's state, on a cluster that loses their coordinator."""

import functools

from cluster_case import ClusterCase, busy_cluster, insist
from cluster_support import SETTLING
from support import ROOT, sakia, wait_until

PAGERANK = ROOT / "examples/pagerank"
TALLY = ROOT / "examples/tally"


class FlowsAndActors(ClusterCase):
    def test_both_are_exact_after_a_failover(self):
        roles = ["gateway", *["gateway coordinator worker"] * 2]
        cluster = self.enterContext(busy_cluster(roles, "--plugin", TALLY / "plugin.cpp"))
        gateway = cluster.nodes[0]
        gateway.deploy("pagerank", PAGERANK)
        gateway.deploy("tally", TALLY)
        links = "".join(f"{i % 499} {i * i % 503}\n" for i in range(20_000)).encode()
        right = sakia("run", PAGERANK, "--input", self.write("links", links)).stdout

        def ranks_on_both_workers():
            answer = gateway.call("pagerank", links).expect(200)
            self.assertEqual(answer.body, right)
            request = gateway.get(f"/v1/requests/{answer.headers['Sakia-Request-Id']}")
            return len({each["node"] for each in request["attempts"]}) == 2

        # The second worker loads the app only once it is needed, so a first call may not reach it.
        wait_until(ranks_on_both_workers, "both workers take part", 4 * SETTLING)

        former = cluster.owner_of("tally")
        gateway.call("tally", b"1000").expect(200)
        ranking = gateway.submit("pagerank", links)
        numbers = [gateway.submit("tally", b"%d" % number) for number in range(20)]
        former.kill()
        wait_until(lambda: cluster.owner_of("tally") is not former, "it moves", SETTLING)
        for request in numbers:
            insist(functools.partial(gateway.result, request)).expect(200)
        self.assertEqual(self.firings(gateway, "tally"), [b"1190\n"])
        self.assertEqual(insist(lambda: gateway.result(ranking)).expect(200).body, right)
