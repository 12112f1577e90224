"""Collections on a tree of real nodes, through moves, kills, freezes and partitions."""

import contextlib
import http.client
import itertools
import json
import threading
import time
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from cluster_case import ClusterCase, insist
from cluster_support import SETTLING, Cluster
from linearisability import Call, violation
from support import APPS, ROOT, wait_until

REGISTER = APPS / "register"
SESSIONS = APPS / "sessions"


class CheckerTest(unittest.TestCase):
    def test_it_rejects_what_is_not_linearisable(self):
        append = Call(0, 2, "a", 1)
        self.assertIsNone(
            violation([append, Call(1, 3, length=0), Call(1, 3, None, 1, "a")], ["a"])
        )
        self.assertIsNone(violation([Call(0, tag="a"), Call(5, 6, length=0)], ["a"]))
        self.assertIsNone(violation([Call(0, tag="a")], []))
        for calls, final, words in [
            ([append, Call(3, 4, length=0)], ["a"], "had ended"),
            (
                [Call(0, tag="a"), Call(1, 2, None, 1, "a"), Call(3, 4, length=0)],
                ["a"],
                "had ended",
            ),
            ([Call(5, 6, "a", 1), Call(1, 2, None, 1, "a")], ["a"], "had ended"),
            ([append], [], "lost"),
            ([append], ["a", "a"], "twice"),
            ([append, Call(1, 3, None, 1, "b")], ["a"], "never so"),
        ]:
            self.assertIn(words, violation(calls, final) or "", calls)


def call(node, entry, app="register", headers=(), **params):
    query = {f"param.{name}": value for name, value in params.items()}
    return node.call(app, b"", dict(headers), entry=entry, **query)


def collection_of(node, name, app="register"):
    listed = insist(lambda: node.request("GET", f"/v1/apps/{app}")).expect(200).json()
    return next(each for each in listed["collections"] if each["name"] == name)


class Clients:
    """Threads that call until the test ends, and record what they see."""

    def __init__(self, test, readers):
        self.calls, self.failures, self.writer = [], [], None
        self._tags = itertools.count()
        self._stopping = threading.Event()
        self._pool = ThreadPoolExecutor(32)
        test.addCleanup(self._stopping.set)
        jobs = [(self._read, node) for node in readers] + [(self.append, None)] * 3
        self._loops = [self._pool.submit(self._repeat, *job) for job in jobs]

    def _repeat(self, step, node):
        while not self._stopping.wait(0.01 if node else 0.002):
            if at := node or self.writer:
                step(at)

    def _record(self, made, ask):
        self.calls.append(made)
        try:
            answer = ask()
            if answer.status == 200:
                seen = answer.json()
                made.length, made.last = seen["length"], next(iter(seen.get("last", [])), None)
                made.node, made.ended = seen["node"], time.monotonic()
            else:
                self.failures.append(answer.body)
        except (OSError, http.client.HTTPException) as error:
            self.failures.append(error)

    def _read(self, node):
        self._record(Call(time.monotonic()), lambda: call(node, "read"))

    def append(self, node):
        number = next(self._tags)
        key = {"Idempotency-Key": str(number)} if number % 4 == 0 else {}
        made = Call(time.monotonic(), tag=str(number))
        self._record(made, lambda: call(node, "append", headers=key, tag=number))
        return made

    def await_call(self, what, holds):
        since = len(self.calls)
        wait_until(lambda: any(c.node and holds(c) for c in self.calls[since:]), what, 2 * SETTLING)

    def lead_to(self, node):
        self.writer = node
        self.await_call(f"{node} leads", lambda each: each.tag and each.node == node.name)

    def finish(self):
        self._stopping.set()
        for loop in self._loops:
            loop.result(2 * SETTLING)


class TreeCase(ClusterCase):
    def start_tree(self, roots=1, edges=2, edge=(), **settings):
        """Gives the roots, and the edges under the first."""
        cluster = Cluster(roots, "--executors", 2, settings={"epoch": "1s", **settings})
        self.cluster = self.enterContext(cluster)
        for _ in range(edges):
            node = cluster.new_node(
                "--edge-listen", "127.0.0.1:0", parent="a", latency="20ms", **dict(edge)
            )
            node.launch()
        for node in cluster.nodes:
            node.await_health()
        cluster.await_members(*cluster.nodes)
        return cluster.nodes

    def await_served_at(self, node, entry, **params):
        def is_there():
            answer = call(node, entry, **params)
            return answer.status == 200 and answer.json()["node"] == node.name

        wait_until(is_there, f"{node} runs {entry}", SETTLING)


class StrongTest(TreeCase):
    def check(self, clients, node):
        clients.finish()
        path = "/v1/apps/register/collections/order/value?key=all"
        final = insist(lambda: node.request("GET", path)).expect(200).body.decode().split()
        self.assertIsNone(violation(clients.calls, final))
        # The same history with one answer made stale.
        stale = next(c for c in reversed(clients.calls) if c.tag is None and c.length)
        stale.length, stale.last = 0, None
        self.assertIn("had ended", violation(clients.calls, final))

    def test_moves_and_deploys_fail_no_request(self):
        a, b, c = self.start_tree()
        files = {file.name: file.read_text() for file in REGISTER.glob("*.*")}
        a.deploy("register", files)
        clients = Clients(self, [a, b, c])
        for number, node in enumerate((b, c, b, c)):
            clients.lead_to(node)
            if number % 2:
                a.deploy("register", files | {"version": str(number)})
        clients.lead_to(b)
        self.check(clients, a)
        self.assertEqual(clients.failures, [])
        self.assertEqual({each.node for each in clients.calls if not each.tag}, {"a", "b", "c"})

    def test_a_history_is_linearisable_through_faults(self):
        a, b, c, d = self.start_tree(roots=2)
        cluster = self.cluster
        cluster.need_namespaces()
        a.deploy("register", REGISTER)
        clients = Clients(self, [a, b, c, d])

        def await_follower(node):
            clients.await_call(f"{node} reads", lambda e: not e.tag and e.node == node.name)

        def heal(node):
            cluster.heal()
            node.await_health()

        # A follower and then the leader, in each way.
        for fault, mend in [
            (lambda node: node.freeze(), lambda node: node.thaw()),
            (cluster.partition, heal),
            (lambda node: node.kill(), lambda node: node.start()),
        ]:
            clients.lead_to(c)
            for victim, writer in ((d, c), (c, d)):
                await_follower(victim)
                fault(victim)
                clients.writer = writer
                # Its last calls may hang, so these do not wait for the clients' threads.
                wait_until(lambda at=writer: clients.append(at).node, "a write is in", SETTLING)
                mend(victim)

        # The coordinator is cut off with a follower, while its heir takes writes.
        clients.lead_to(c)
        await_follower(d)
        owner = cluster.owner_of("register")
        heir = b if owner is a else a
        for node in (owner, d):
            cluster.partition(node, heir, c, cluster.etcd, cluster.postgres)
        wait_until(lambda: cluster.owner_of("register") is heir, "the heir has it", SETTLING)
        wait_until(lambda: call(c, "read").status == 200, "the heir serves", SETTLING)
        self.assertTrue(clients.append(c).node, clients.failures[-1:])
        cluster.heal()
        await_follower(d)
        self.check(clients, c)

    def test_ten_thousand_bookings_at_three_nodes_never_oversell(self):
        nodes = self.start_tree()
        nodes[0].deploy("travel", ROOT / "apps/travel")
        call(nodes[0], "open_flight", "travel", flight="F", seats=9000).expect(200)
        count, clients, leaders = 10_000, 120, set()

        def book(index):
            replies = []
            connections = [node.connect() for node in nodes]
            for number in range(index, count, clients):
                # The crowd moves on, and the leader after it.
                at = index % 3 if index < 3 else 1 + number // 3400 % 2
                query = f"entry=book&param.flight=F&param.passenger={number}"
                fields = {"Authorization": f"Bearer {nodes[at].token}"}
                connections[at].request("POST", f"/v1/apps/travel/call?{query}", b"", fields)
                replies.append(connections[at].getresponse().read())
                if index == 0:
                    leaders.add(collection_of(nodes[0], "seats", "travel")["leader"])
                time.sleep(0.08)
            for connection in connections:
                connection.close()
            return replies

        with ThreadPoolExecutor(clients) as pool:
            found = Counter(itertools.chain.from_iterable(pool.map(book, range(clients))))
        wanted = Counter({b"seat %d\n" % (number + 1): 1 for number in range(9000)})
        self.assertEqual(found - wanted, {b"sold out\n": 1000})
        self.assertGreater(len(leaders), 1)


class FlatTest(ClusterCase):
    def test_writers_run_on_every_node_and_count_once(self):
        cluster = self.enterContext(Cluster(3, "--executors", 2))
        gateway = cluster.nodes[0]
        gateway.deploy("sessions", SESSIONS)
        nodes, rooms = set(), itertools.count()

        def take(room):
            reply = call(gateway, "take", "sessions", room=room, nap=0.05).expect(200).json()
            nodes.add(reply["node"])
            return reply["number"]

        with ThreadPoolExecutor(12) as pool:

            def is_spread():
                self.assertEqual(set(pool.map(take, itertools.islice(rooms, 24))), {0})
                return len(nodes) == 3

            wait_until(is_spread, "each node has run a writer", SETTLING)
            # Half of these conflict with each other.
            numbers = list(pool.map(take, ["hot" if n % 2 else next(rooms) for n in range(40)]))
        self.assertEqual(sorted(numbers[1::2]), list(range(20)))
        keys = call(gateway, "keys", "sessions", kind="strong").expect(200).json()["keys"]
        self.assertEqual(len(keys), next(rooms) + 20)


class ExpiryTest(TreeCase):
    def test_rows_expire_on_every_replica(self):
        a, b = self.start_tree(edges=1)
        a.deploy("sessions", SESSIONS)

        def ask(node, entry, **params):
            return call(node, entry, "sessions", **params).expect(200).json()

        def is_served_at_the_edge():
            answers = ask(b, "put", kind="strong", key="kept"), ask(b, "keys", kind="eventual")
            return {each["node"] for each in answers} == {"b"}

        wait_until(is_served_at_the_edge, "b leads and reads", SETTLING)
        for kind, kept in (("strong", ["kept"]), ("eventual", [])):
            for node in (a, b):
                ask(b, "put", kind=kind, key="brief", ttl=0.05)
                time.sleep(0.06)
                self.assertEqual(ask(node, "keys", kind=kind)["keys"], kept)
            ask(b, "put", kind=kind, key="untouched", ttl=0.05)
            wait_until(
                lambda k=kind, left=kept: collection_of(a, k, "sessions")["keys"] == len(left),
                "it is erased",
                SETTLING,
            )


class EventualTest(TreeCase):
    def test_replicas_are_identical_after_a_partition(self):
        a, b, c = self.start_tree()
        self.cluster.need_namespaces()
        a.deploy("register", REGISTER)
        for key in ("kept", "erased", "both"):
            call(a, "note", key=key, value="old").expect(200)
        keys = "kept erased both at-a at-b at-c"

        def settle():
            with ThreadPoolExecutor() as pool:
                list(pool.map(lambda n: self.await_served_at(n, "notes", keys=keys), (b, c)))

        settle()
        self.cluster.partition(b)
        self.cluster.partition(c)
        self.cluster.await_members(a)
        for node, key, value in [
            *((node, f"at-{node}", node.name) for node in (a, b, c)),
            (c, "both", "first"),
            (a, "both", "second"),
            (b, "both", "last"),
            (a, "erased", "again"),
            (c, "erased", None),
        ]:
            more = {} if value is None else {"value": value}
            done = insist(lambda n=node, k=key, m=more: call(n, "note", key=k, **m))
            self.assertEqual(done.expect(200).json()["node"], node.name)
        seen = [call(node, "notes", keys=keys).json()["notes"]["both"] for node in (a, b, c)]
        self.assertEqual(seen, ["second", "last", "first"])
        c.kill()  # What it has acknowledged is on its disk.
        self.cluster.heal()
        c.start()
        wanted = {"kept": "old", "both": "last", "at-a": "a", "at-b": "b", "at-c": "c"}

        def are_identical():
            with contextlib.suppress(OSError, http.client.HTTPException):
                found = [call(node, "notes", keys=keys).json() for node in (a, b, c)]
                return found == [{"node": name, "notes": wanted} for name in "abc"]

        wait_until(are_identical, "each node has all writes in its own replica", SETTLING)

    def test_an_erased_key_is_kept_until_a_node_that_was_cut_off_has_delivered(self):
        a, b = self.start_tree(edges=1)
        self.cluster.need_namespaces()
        a.deploy("register", REGISTER)
        self.await_served_at(b, "notes", keys="k")
        self.cluster.partition(b)
        self.cluster.await_members(a)
        for key in ("erased", "kept"):
            done = insist(lambda k=key: call(b, "note", key=k, value="old"))
            self.assertEqual(done.json()["node"], "b")
        call(a, "note", key="erased").expect(200)
        a.kill()
        a.start()
        insist(lambda: call(a, "note", key="other", value="v")).expect(200)
        self.cluster.heal()
        wait_until(lambda: call(a, "notes", keys="kept").json()["notes"], "it has come", SETTLING)
        exported = b.sakia("export", "register", "notes").stdout
        self.assertEqual(
            [json.loads(row)["key"] for row in exported.splitlines()], ["kept", "other"]
        )

    def test_writes_reach_a_version_that_serves_no_calls_at_the_edge(self):
        a, b = self.start_tree(edges=1)
        self.cluster.need_namespaces()
        files = {file.name: file.read_text() for file in REGISTER.glob("*.*")}
        a.deploy("register", files)
        self.await_served_at(b, "notes", keys="k")
        self.await_served_at(b, "append", tag="t")
        self.cluster.partition(b)
        self.cluster.await_members(a)
        self.assertEqual(insist(lambda: call(b, "note", key="k", value="v")).json()["node"], "b")
        files["sakia.toml"] += "\n[buckets.appended]\nexternal = true\n"
        a.deploy("register", files)
        self.cluster.heal()
        wait_until(lambda: call(a, "notes", keys="k").json()["notes"], "it has come", SETTLING)
        terms = set()
        for _ in range(5):
            self.assertEqual(call(a, "append", tag="t").expect(200).json()["node"], "a")
            terms.add(collection_of(a, "order")["term"])
        self.assertEqual(len(terms), 1, "the lead stays where the writers are")
        wait_until(lambda: collection_of(a, "notes")["holders"] == ["a"], "b lets go", SETTLING)


class PlacementTest(TreeCase):
    def test_each_policy_places_as_it_says(self):
        for policy, reader, noter in [
            ("greedy", "b", "b"),
            ("exact", "b", "b"),
            ("cloud-data", "a", "b"),
            ("cloud-only", "a", "a"),
        ]:
            with self.subTest(policy):
                a, b = self.start_tree(edges=1, placement=policy)
                a.deploy("register", REGISTER)

                def nodes(b=b):
                    answers = (call(b, "read"), call(b, "notes", keys="k"))
                    return tuple(each.expect(200).json()["node"] for each in answers)

                wait_until(lambda r=reader, n=noter: nodes() == (r, n), "it is so", SETTLING)
                for _ in range(30):
                    self.assertEqual(nodes(), (reader, noter))
                    time.sleep(0.05)
                self.assertNotIn("stay where they are", a.log())
                self.doCleanups()

    def test_data_follows_its_callers_and_fits(self):
        a, b, c = self.start_tree(edge={"storage": "10KB"})
        a.deploy("register", REGISTER)
        call(a, "note", key="k", value="v").expect(200)
        self.await_served_at(b, "notes", keys="k")
        status = a.sakia("status").stdout.decode()
        self.assertRegex(status, r"\n  b +20ms to a +9.77 KiB +register/notes\n")
        self.assertRegex(status, r"\na +register/order \(leader\), register/notes\n")

        port = int(b.log().split("serving routes at http://127.0.0.1:")[1].split()[0])
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as visitor:
            with b.machine.entered():
                visitor.connect()

            def visit(body=None):
                visitor.request("POST" if body else "GET", "/notes/k", body)
                return visitor.getresponse().read()

            wait_until(lambda: visit() == b"b v", "the route runs at the edge", SETTLING)
            self.assertEqual(visit("started"), b"b v")
        wait_until(lambda: call(a, "read").json()["last"] == ["started"], "it has run", SETTLING)

        def holders_while_called_at(node):
            call(node, "notes", keys="k").expect(200)
            return collection_of(a, "notes")["holders"]

        wait_until(lambda: holders_while_called_at(c) == ["a", "c"], "it has moved", SETTLING)
        call(a, "note", key="large", value="x" * 5000).expect(200)
        call(a, "note", key="larger", value="x" * 6000).expect(200)
        wait_until(lambda: holders_while_called_at(c) == ["a"], "it no longer fits", SETTLING)

    def test_a_flat_cluster_fetches_on_demand(self):
        cluster = self.enterContext(Cluster(["gateway coordinator", "worker", "worker"]))
        a = cluster.nodes[0]
        a.deploy("register", REGISTER)
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda tag: call(a, "append", tag=tag), range(200)))
        lengths = [each.expect(200).json()["length"] for each in answers]
        self.assertEqual(sorted(lengths), list(range(1, 201)))
        self.assertEqual(call(a, "read").json()["length"], 200)
        self.assertNotIn("TREE", a.sakia("status").stdout.decode())
