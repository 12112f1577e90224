"""Windows by group in a cluster."""

import functools

from cluster_case import ClusterCase, busy_cluster, insist
from cluster_support import SETTLING
from support import APPS, wait_until


class Groups(ClusterCase):
    def send(self, text):
        key = {"Idempotency-Key": text}
        insist(lambda: self.gateway.call("keyed", text.encode(), key)).expect(200)

    def counts(self):
        listing = insist(lambda: self.gateway.request("GET", "/v1/requests?app=keyed")).json()
        ended = [one for one in listing["requests"] if one["state"] != "running"]
        ids = [one["id"] for one in ended if one["entry"] in ("events:count", "counts:top")]
        answers = [insist(functools.partial(self.gateway.result, one)) for one in ids]
        return sorted(answer.expect(200).body.decode().strip() for answer in answers)

    def wait_for(self, expected):
        wait_until(lambda: self.counts() == expected, f"{expected} have fired", 2 * SETTLING)

    def test_others_go_on_beside_a_group_that_waits_through_a_takeover(self):
        """Each node has one executor, and the first window of "gated" keeps one busy."""
        cluster = self.enterContext(busy_cluster(3, shared=self.folder))
        gate = self.folder / "gate"
        manifest = (APPS / "keyed/sakia.toml").read_text() + f'[env]\nGATE = "{gate}"\n'
        files = {"sakia.toml": manifest, "keyed.py": (APPS / "keyed/keyed.py").read_text()}
        cluster.nodes[0].deploy("keyed", files)
        owner = cluster.owner_of("keyed")
        self.gateway = next(node for node in cluster.nodes if node is not owner)

        self.send("gated@100 b@200 gated@1100 b@1200 @4000")
        others = ["count 1000 b 1", "count 2000 b 1"]
        self.wait_for(others)
        owner.kill()
        self.send("b@2100 @6000")
        others.append("count 3000 b 1")
        self.wait_for(others)
        gate.touch()
        self.wait_for(sorted([*others, "count 1000 gated 1", "count 2000 gated 1", "top 4000 5"]))
