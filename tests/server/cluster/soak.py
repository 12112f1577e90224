"""Runs all bundled apps and a bank under random faults: ./dev.sh soak [MINUTES [SEED]].

Every call has a key, and is repeated at any node until it is answered. It fails on a wrong result,
on anything lost or counted twice, and on growing memory or descriptors in the node that is never
killed. After each fault, the bank must answer again in time, and its books must be right. Nodes
have two shards and follow every app that they can. It also fails unless a partition has moved and a
second shard has taken calls. It needs root, for network namespaces.
"""

import contextlib
import http.client
import itertools
import os
import random
import re
import statistics
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from bank_clients import Bank
from cluster_case import CHECK, ad_events, records
from cluster_support import descendants_of
from partitions_case import apart
from replicated_cluster import ReplicatedCluster
from spread_clients import SpreadClients
from support import ROOT, wait_until

APPS = ("wordcount", "sort", "adstream", "ensemble", "travel")
# Minutes. In the first half of a shorter run, the node may never have had the other nodes' apps.
SHORTEST_FOR_GROWTH = 10
SEATS = 10**6
TEXT = Path("/usr/share/common-licenses/GPL-3").read_bytes()
WORDS = Counter(re.findall(rb"[a-z]+", TEXT.lower()))
COUNTS = b"".join(b"%s\t%d\n" % pair for pair in sorted(WORDS.items()))


class Soak:
    def __init__(self, cluster, bank, seed):
        self.cluster, self.bank, self.dice = cluster, bank, random.Random(seed)
        self.stopping = threading.Event()
        self.done, self.faults = Counter(), Counter()
        self.firings, self.usage = {}, []
        self.spread = SpreadClients(cluster.nodes, self.ask)

    def ask(self, call):
        """Of any node, until one answers."""
        deadline, trouble = time.monotonic() + 120, None
        while time.monotonic() < deadline:
            try:
                answer = call(random.choice(self.cluster.nodes))
                if answer.status not in (429, 503):
                    return answer
                trouble = answer.body
            except (OSError, http.client.HTTPException) as error:
                trouble = error
            time.sleep(0.1)
        raise AssertionError(f"no node has answered for two minutes: {trouble}")

    def call(self, app, key, body=b"", **query):
        headers = {"Idempotency-Key": str(key)}
        return self.ask(lambda node: node.call(app, body, headers, **query)).expect(200).body

    def wordcount(self, number):
        assert self.call("wordcount", number, TEXT) == COUNTS

    def sort(self, number):
        assert self.call("sort", number, records(2)[0]) == records(2)[1]

    def ensemble(self, number):
        assert self.call("ensemble", number, b"0,5 -4,-3 4,-2") == b"north\nwest\neast\n"

    def adstream(self, number):
        """Each batch has the same events, 100 s later."""
        events = ad_events()[0].replace(b'_time":17000000', b'_time":1700%04d' % number)
        self.call("adstream", number, events)
        self.stopping.wait(0.5)

    def travel(self, number):
        flight = {"param.flight": "F"}
        seat = self.call("travel", number, entry="book", **flight, **{"param.passenger": number})
        assert seat == b"seat %d\n" % (SEATS - number), seat
        left = self.ask(lambda node: node.call("travel", entry="seats_left", **flight))
        assert int(left.expect(200).body) == SEATS - number - 1, "a stale read"
        # A search that counted twice would show, since this is the only client.
        count = self.call("travel", f"search {number}", entry="search", **flight).split()[-1]
        assert int(count) <= number + 1, "a search has counted twice"

    def gather_firings(self, _=None):
        """Before they expire."""
        query = {"app": "adstream", "limit": 1000}
        page = self.ask(lambda node: node.request("GET", "/v1/requests", query=query))
        for request in page.expect(200).json()["requests"]:
            if request["kind"] == "firing" and (id_ := request["id"]) not in self.firings:
                self.firings[id_] = self.ask(lambda n, i=id_: n.result(i)).expect(200).body
        self.stopping.wait(5)

    def gather_requests(self, _=None):
        self.spread.gather_requests()
        self.stopping.wait(20)

    def measure(self, _=None):
        pid = self.cluster.nodes[0].process.pid
        sizes = []
        for each in (pid, *descendants_of(pid)):
            with contextlib.suppress(OSError, TypeError):
                status = Path(f"/proc/{each}/status").read_text(errors="replace")
                sizes.append(int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1000)
        self.usage.append((sizes[0], sum(sizes), len(list(Path(f"/proc/{pid}/fd").iterdir()))))
        self.stopping.wait(2)

    def kill_a_follower(self):
        """One that has a request. It is the first fault, so that even a short run moves one."""
        mortals = set(self.cluster.nodes[1:]) - {self.cluster.owner_of("apart")}
        follower = min(mortals, key=str)
        wait_until(lambda: self.spread.waits_at(follower, self.cluster.etcd), "it has a request")
        with self.bank.recovering("kill a follower"):
            follower.kill()
            follower.start()
        self.spread.gather_adoptions()
        self.faults["kill a follower"] += 1

    def fault(self, number):
        if number == 0:
            self.kill_a_follower()
            return
        cluster, dice = self.cluster, self.dice
        node, mortal = dice.choice(cluster.nodes), dice.choice(cluster.nodes[1:])
        other = dice.choice([each for each in cluster.nodes if each is not node])
        standby = dice.choice(cluster.standbys)

        def kill_executors():
            for pid in descendants_of(node.process.pid):
                with contextlib.suppress(OSError):
                    if not descendants_of(pid) and dice.random() < 0.3:
                        os.kill(pid, 9)

        def lose_the_primary():
            dice.choice((cluster.strand_a_standby, cluster.strand_a_commit, lambda: None))()
            cluster.lose_the_primary()

        def lose_the_primary_and_a_node():
            mortal.kill()
            lose_the_primary()

        def restart_the_primary():
            cluster.postgres.start()
            self.bank.start_the_clock()  # It may have had a gigabyte of log to replay.

        def replace_both():
            cluster.replace_the_lost_disk()
            mortal.start()

        name, cause, mend = dice.choice(
            [
                ("kill", mortal.kill, mortal.start),
                ("drain", mortal.drain, mortal.start),
                ("freeze", node.freeze, node.thaw),
                ("cut off", lambda: cluster.partition(node), cluster.heal),
                ("cut apart", lambda: cluster.partition(node, other), cluster.heal),
                ("kill etcd", cluster.etcd.kill, cluster.etcd.start),
                ("kill the primary", cluster.postgres.kill, restart_the_primary),
                ("kill a standby", standby.kill, standby.start),
                ("lose the primary", lose_the_primary, cluster.replace_the_lost_disk),
                ("lose the primary and a node", lose_the_primary_and_a_node, replace_both),
                ("kill executors", kill_executors, lambda: None),
            ]
        )
        with self.bank.recovering(name):
            cause()
            time.sleep(dice.uniform(0.5, 6))
            self.spread.gather_adoptions()
            mend()
        print(
            time.strftime("%T"), f"{name}: an outage of {self.bank.recoveries[-1][1]} s", flush=True
        )
        self.faults[name] += 1
        self.stopping.wait(dice.uniform(4, 12))

    def repeat(self, step):
        try:
            for number in itertools.count():
                if self.stopping.wait(0.1):
                    return
                step(number)
                self.done[step.__name__] += 1
        finally:
            self.stopping.set()

    def check_stream(self):
        drain = "/v1/apps/adstream/drain?timeout=60s"
        self.ask(lambda node: node.request("POST", drain)).expect(204)
        self.gather_firings()
        wanted = Counter()
        for number in range(self.done["adstream"]):
            for place, count in ad_events()[1].items():
                is_window = isinstance(place, tuple)
                wanted[(place[0] + 100_000 * number, place[1]) if is_window else place] += count
        results = self.cluster.folder / "results"
        results.write_bytes(b"".join(self.firings.values()))
        found = CHECK["count_results"](results)[0]
        print(f"{wanted.total()} events: {(wanted - found).total()} lost,", end=" ")
        print(f"{(found - wanted).total()} counted too often")
        assert found == wanted

    def check_usage(self, minutes):
        """By quarters of the run. The first is for warming up."""
        size = len(self.usage) // 4
        quarters = [self.usage[at * size : (at + 1) * size] for at in range(4)]
        is_flat = True
        for index, name in enumerate(("MB in the node", "MB with its executors", "descriptors")):
            tops = [statistics.quantiles((u[index] for u in q), n=10)[-1] for q in quarters]
            print(f"{name}, p90 by quarters:", *(f"{top:.0f}" for top in tops))
            is_flat &= tops[3] <= 1.25 * max(tops[:2])
        assert is_flat or minutes < SHORTEST_FOR_GROWTH, "something grows"

    def run(self, minutes):
        first = self.cluster.nodes[0]
        for app in APPS:
            first.deploy(app, ROOT / "apps" / app)
        first.deploy("apart", apart())
        self.call(
            "travel", "open", entry="open_flight", **{"param.flight": "F", "param.seats": SEATS}
        )
        steps = [getattr(self, name) for name in (*APPS, "measure", "fault")]
        steps += [self.gather_firings, self.gather_requests, self.spread.race, self.spread.wait]
        with ThreadPoolExecutor(len(steps)) as pool:
            loops = [pool.submit(self.repeat, step) for step in steps]
            self.stopping.wait(60 * minutes)
            self.stopping.set()
            loops = list(as_completed(loops))  # The first failure is the likeliest cause.
        print("calls:", {app: self.done[app] for app in APPS}, "\nfaults:", dict(self.faults))
        for loop in loops:
            loop.result()
        assert all(node.is_running for node in self.cluster.nodes), "a node has died by itself"
        self.bank.close()
        print("bank:", self.bank.summary())
        print("partitions:", self.spread.close())
        self.check_stream()
        self.check_usage(minutes)


def main():
    minutes = float(sys.argv[1]) if len(sys.argv) > 1 else 20
    seed = int(sys.argv[2]) if len(sys.argv) > 2 else random.randrange(10**6)
    print(f"{minutes:g} minutes, seed {seed}", flush=True)
    settings = {"follow_rate": 1, "short_call": "50ms"}
    with ReplicatedCluster("--shards", 2, config='retention = "3m"', settings=settings) as cluster:
        cluster.need_namespaces()
        try:
            with Bank(cluster.nodes, clients=3, pause=0.2) as bank:
                Soak(cluster, bank, seed).run(minutes)
        except BaseException:
            print(*cluster.logs().splitlines()[-60:], sep="\n")
            raise


if __name__ == "__main__":
    main()
