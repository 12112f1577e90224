"""Keyed calls of apps/apart at all nodes of a cluster, with a history of their own."""

import re
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from partitions_case import origin_of

SHARDS_IN_PARTITION = 128
WAITING = 15  # Seconds that a request waits for its verdict, so that faults meet some.
ADOPTION = re.compile(r"^.*adopted a follower's partition, with (\d+) request.*$", re.MULTILINE)


def shard_of(request):
    return origin_of(request) % SHARDS_IN_PARTITION


def partition_of(request):
    return (origin_of(request) - shard_of(request)) << 1


def audit(answered, succeeded):
    """`answered` has a request's ID for each key. Gives the lost keys, and requests with no key."""
    lost = [key for key, request in answered.items() if request not in succeeded]
    return lost, sorted(succeeded - set(answered.values()))


class SpreadClients:
    """`ask(call)` must repeat `call(node)` at any node until it is answered."""

    def __init__(self, nodes, ask):
        self.nodes, self.ask = nodes, ask
        self.answered = {}  # The request of each key.
        self.succeeded = set()  # The durable requests that have been listed so.
        self.adoptions = {}  # The number of requests, by line of a log.
        self._waiting = deque()

    def _call(self, key, **query):
        return self.ask(lambda node: node.call("apart", key, {"Idempotency-Key": key}, **query))

    def _submit(self, key):
        return self._call(key, entry="ask", **{"async": "true"}).expect(202).json()["id"]

    def race(self, number):
        """One key, from two clients at once."""
        key = f"race-{number}"
        with ThreadPoolExecutor(2) as pool:
            answers = [one.expect(200) for one in pool.map(self._call, (key, key))]
        assert {one.body.decode() for one in answers} == {f"one:{key}"}, key
        first, second = (one.headers["Sakia-Request-Id"] for one in answers)
        assert first == second, f"{key} has started {first} and {second}"
        self.answered[key] = first

    def wait(self, number):
        """Starts a request that waits, and ends those that have waited enough."""
        key = f"wait-{number}"
        self.answered[key] = self._submit(key)
        self._waiting.append((time.monotonic(), key))
        while self._waiting and self._waiting[0][0] + WAITING < time.monotonic():
            self._decide(self._waiting.popleft()[1])
        time.sleep(0.2)

    def waits_at(self, node, etcd):
        """Whether a request waits in a partition that the node has as a follower."""
        claims = etcd.entries("sakia/followers/apart/")
        own = {int(name) for name, claim in claims.items() if claim["node"] == node.name}
        latest = [self.answered[key] for _, key in list(self._waiting)[-3:]]
        return any(partition_of(request) in own for request in latest)

    def _decide(self, key):
        request = self.answered[key]
        assert self._submit(key) == request, f"{key} has started a second request"
        path = f"/v1/requests/{request}/buckets/review?key=verdict"
        headers = {"Idempotency-Key": "verdict"}
        self.ask(lambda node: node.request("POST", path, key, headers=headers)).expect(204)
        assert self.ask(lambda node: node.result(request)).expect(200).body.decode() == f"one:{key}"

    def gather_requests(self):
        """Before they expire."""
        query = {"app": "apart", "limit": 1000}
        while query.get("before", True):
            page = self.ask(lambda node: node.request("GET", "/v1/requests", query=query))
            found = page.expect(200).json()
            self.succeeded |= {r["id"] for r in found["requests"] if r["state"] == "succeeded"}
            query["before"] = found["next"]

    def gather_adoptions(self):
        """Before a node starts again, with a new log."""
        for node in self.nodes:
            self.adoptions |= {found[0]: int(found[1]) for found in ADOPTION.finditer(node.log())}

    def close(self):
        """Each key must have exactly one request that has succeeded. Gives a summary."""
        while self._waiting:
            self._decide(self._waiting.popleft()[1])
        self.gather_requests()
        lost, doubled = audit(self.answered, self.succeeded)
        assert not lost and not doubled, f"lost: {lost[:20]}, doubled: {doubled[:20]}"

        self.gather_adoptions()
        requests = self.answered.values()
        further = sum(shard_of(request) > 0 for request in requests)
        summary = (
            f"{len(requests)} keys in {len(set(map(partition_of, requests)))} partitions, "
            f"{further} of them on a further shard; {len(self.adoptions)} partitions adopted, "
            f"with {sum(self.adoptions.values())} running requests"
        )
        assert any(self.adoptions.values()), f"no partition has moved with a request: {summary}"
        assert further > 0, f"no second shard has taken a call: {summary}"
        self._check_the_audit()
        return summary

    def _check_the_audit(self):
        """Plants a loss and a double in the cluster."""
        lost = self.answered["planted"] = self._submit("planted")
        self.ask(lambda node: node.request("DELETE", f"/v1/requests/{lost}")).expect(200)
        double = self._call("race-0 again").expect(200).headers["Sakia-Request-Id"]
        self.gather_requests()
        found = audit(self.answered, self.succeeded)
        assert found == (["planted"], [double]), f"the audit finds {found} of what was planted"
