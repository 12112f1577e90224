"""Everything that an app can do, with its work spread over nodes."""

import itertools
import shutil
import tempfile
import zlib
from pathlib import Path

from cluster_case import ClusterCase, busy_cluster, figures_of, insist, nodes_that_ran
from cluster_support import SETTLING
from postgres_support import fail_over
from support import APPS, ROOT, open_to_functions, sakia, wait_until

SPREAD = APPS / "spread"
PLUGINS = ("--plugin", SPREAD / "plugin.cpp", "--plugin", ROOT / "examples/throttle/plugin.cpp")
SIZES = (10, 300_000)  # One rides in messages, and one is fetched.
ALL_KEYS = list("012345")


def lines_of(body):
    """The keys in each line of `collect`, and the bytes in all."""
    lines = [line.split() for line in body.decode().splitlines()]
    return [line[:-1] for line in lines], sum(int(line[-1].strip("()")) for line in lines)


class SpreadCase(ClusterCase):
    workers = "abc"

    def query(self, **params):
        self.meet = open_to_functions(Path(tempfile.mkdtemp(dir=self.folder)))
        params = {"meet": self.meet, "nodes": len(self.workers)} | params
        return {"timeout": f"{SETTLING}s"} | {f"param.{k}": v for k, v in params.items()}

    def call(self, app="spread", **params):
        answer = self.gateway.call(app, **self.query(**params)).expect(200)
        self.request = answer.headers["Sakia-Request-Id"]
        self.assertEqual({file.name for file in self.meet.iterdir()}, set(self.workers))
        return answer.body

    def submit(self, **params):
        return self.gateway.submit("spread", **self.query(**params))

    def await_meeting(self):
        wait_until(lambda: len(list(self.meet.iterdir())) == len(self.workers), "all are at work")

    def counts(self, name):
        return {node.name: figures_of(node)["cluster"][name] for node in self.cluster.nodes}


class ThreeNodesTest(SpreadCase):
    @classmethod
    def setUpClass(cls):
        compiled = sakia("check", SPREAD, *PLUGINS)
        assert compiled.returncode == 0, compiled.stderr
        cls.cluster = cls.enterClassContext(busy_cluster(3, *PLUGINS, shared=cls.share_folders()))
        cls.cluster.nodes[0].deploy("spread", SPREAD)
        owner = cls.cluster.owner_of("spread")
        cls.gateway = next(node for node in cls.cluster.nodes if node is not owner)

    def tearDown(self):
        self.assert_all_is_freed(self.cluster)

    def deploy_with(self, name, trigger):
        """With that in place of the `kind` of the bucket "immediate"."""
        folder = shutil.copytree(SPREAD, self.folder / name)
        old = 'bucket = "immediate"\nkind = "immediate"'
        new = f'bucket = "immediate"\n{trigger}'
        (folder / "sakia.toml").write_text((SPREAD / "sakia.toml").read_text().replace(old, new))
        self.gateway.deploy(name, folder)

    def assert_each_once(self, firings, lengths, keys):
        self.assertEqual([len(firing) for firing in firings], lengths)
        self.assertEqual(sorted(itertools.chain(*firings)), sorted(keys))

    def test_triggers_within_a_request(self):
        for size, (kind, firings) in itertools.product(
            SIZES,
            {
                "immediate": [[key] for key in ALL_KEYS],
                "by_name": [["4"]],
                "by_set": [ALL_KEYS[::-1]],
                "dynamic_join": [ALL_KEYS],
                "dynamic_group": [list("024"), list("135")],
            }.items(),
        ):
            with self.subTest(kind, size=size):
                total = size * sum(map(len, firings))
                self.assertEqual(lines_of(self.call(to=kind, size=size)), (firings, total))
                self.assertEqual(nodes_that_ran(self.gateway, self.request, "work"), set("abc"))

    def test_redundant(self):
        for size in SIZES:
            (keys,), total = lines_of(self.call(to="redundant", size=size))
            self.assertEqual((len(set(keys)), total), (4, 4 * size))

    def test_triggers_across_requests(self):
        for kind, lengths in (("by_batch_size", [4, 4, 4]), ("by_time", [12])):
            with self.subTest(kind):
                self.gateway.deploy(kind, SPREAD)
                for size in SIZES:
                    self.assertEqual(self.call(kind, to=kind, size=size), b"")
                firings, total = lines_of(b"".join(self.firings(self.gateway, kind)))
                self.assert_each_once(firings, lengths, 2 * ALL_KEYS)
                self.assertEqual(total, 6 * sum(SIZES))

    def test_custom_triggers(self):
        self.deploy_with("own", 'kind = "custom"\ntype = "triples"')
        self.deploy_with("shared", 'kind = "custom"\ntype = "shared_triples"')
        for size in SIZES:
            firings, total = lines_of(self.call("own", to="immediate", size=size))
            self.assert_each_once(firings, [3, 3], ALL_KEYS)
            self.assertEqual(total, 6 * size)
            self.assertEqual(self.call("shared", to="immediate", size=size), b"")
        firings, _ = lines_of(b"".join(self.firings(self.gateway, "shared")))
        self.assert_each_once(firings, [3] * 4, 2 * ALL_KEYS)

    def test_a_bucket_actor(self):
        for size in SIZES:
            name = f"throttled-{size}"
            self.deploy_with(name, 'kind = "custom"\ntype = "throttle"\ninterval = "1ms"')
            firings, total = lines_of(self.call(name, to="immediate", size=size))
            self.assertEqual((firings, total), ([[key] for key in ALL_KEYS], 6 * size))

    def test_a_large_side_input_is_fetched_once_by_each_other_node(self):
        before = self.counts("fetched_bytes")
        self.call(to="immediate", table=8_000_000)
        grown = [now - before[name] for name, now in self.counts("fetched_bytes").items()]
        self.assertEqual(sorted(size // 1_000_000 for size in grown), [0, 8, 8])

    def test_every_node_loads_the_latest_persisted_object(self):
        for body in (b"first", bytes(range(256)) * 9000, b"last"):
            self.gateway.call("spread", body, entry="remember").expect(200)
            lines = set(self.call(recall="it").decode().splitlines())
            self.assertEqual(lines, {f"{node} {zlib.crc32(body)}" for node in "abc"})

    def test_every_node_persists(self):
        self.call(to="memory", size=300_000)
        for key in ALL_KEYS:
            wanted = zlib.crc32((f"{key}:abcdefghijk".encode() * 30_000)[:300_000])
            found = {line.split()[1] for line in self.call(recall=key).decode().splitlines()}
            self.assertEqual(found, {str(wanted)})

    def test_a_put_from_outside_through_each_node(self):
        for node in self.cluster.nodes:
            request = self.submit(to="approved", size=300_000)
            self.await_meeting()
            path = f"/v1/requests/{request}/buckets/approved?key=approval"
            node.request("POST", path, b"approval:a").expect(204)
            result = lines_of(node.result(request).expect(200).body)
            self.assertEqual(result, ([[*ALL_KEYS, "approval"]], 1_800_010))

    def test_a_cancel_reaches_every_node(self):
        request = self.submit(to="immediate", gate=self.folder / "never")
        self.await_meeting()
        self.assertGreaterEqual(sum(self.counts("guest_invocations").values()), 2)
        self.gateway.request("DELETE", f"/v1/requests/{request}").expect(200)
        self.assertEqual(self.gateway.result(request).json()["state"], "cancelled")
        self.call(to="immediate")  # It needs every executor.

    def test_crashed_attempts_are_tried_again(self):
        body = self.call(to="dynamic_join", size=10, crashes=2)
        self.assertEqual(lines_of(body), ([ALL_KEYS], 60))
        attempts = self.gateway.get(f"/v1/requests/{self.request}")["attempts"]
        crashed_on = [attempt["node"] for attempt in attempts if attempt["error"]]
        self.assertEqual((len(crashed_on), set(crashed_on)), (12, set("abc")))
        failed = self.gateway.call("spread", **self.query(to="immediate", crashes=3)).expect(500)
        self.assertIn('"work"', failed.json()["detail"])

    def test_an_error_comes_back_from_any_node(self):
        for node in "abc":
            answer = self.gateway.call("spread", **self.query(to="immediate", fatal_on=node))
            self.assertIn(f"no luck on {node}", answer.expect(500).json()["detail"])

    def test_a_failed_request_is_retried(self):
        request = self.submit(to="fragile", size=300_000, needs=self.folder / "needed")
        self.gateway.result(request).expect(500)
        self.write("needed", "#")
        self.gateway.request("POST", f"/v1/requests/{request}/retry").expect(202)
        self.assertEqual(self.gateway.result(request).expect(200).body, b"#0#1#2#3#4#5")


class SingleRolesTest(SpreadCase):
    workers = "cd"

    def setUp(self):
        super().setUp()
        roles = ["gateway", "coordinator", "worker", "worker"]
        self.cluster = self.enterContext(busy_cluster(roles, shared=self.folder))
        self.gateway = self.cluster.nodes[0]
        self.gateway.deploy("spread", SPREAD)

    def test_each_does_only_its_part(self):
        self.assertEqual(self.cluster.owner_of("spread").name, "b")
        for size in SIZES:
            body = self.call(to="dynamic_group", size=size)
            self.assertEqual(lines_of(body), ([list("024"), list("135")], 6 * size))
            self.assertEqual(nodes_that_ran(self.gateway, self.request, "work"), set("cd"))
            self.call(to="by_batch_size", size=size)
        firings, total = lines_of(b"".join(self.firings(self.gateway, "spread")))
        self.assertEqual((len(firings), total), (3, 6 * sum(SIZES)))
        self.assertGreater(self.counts("placed_requests")["b"], 0)
        self.assert_all_is_freed(self.cluster)

    def test_a_request_outlives_every_worker(self):
        self.call(to="immediate")  # Has both load the app, so that one is the next request's home.
        request = self.submit(to="dynamic_join", size=300_000, gate=self.folder / "gate")
        self.await_meeting()
        self.assertEqual(sum(self.counts("guest_requests").values()), 1)
        for worker in self.cluster.nodes[2:]:
            worker.kill()
        self.cluster.await_members(*self.cluster.nodes[:2])
        self.write("gate", "")
        self.cluster.add(roles="worker")
        result = insist(lambda: self.gateway.result(request)).expect(200)
        self.assertEqual(lines_of(result.body), ([ALL_KEYS], 1_800_000))
        self.assertIn("e", nodes_that_ran(self.gateway, request, "work"))
        self.assertGreater(figures_of(self.cluster.nodes[1])["cluster"]["resumptions"], 0)
        self.assert_all_is_freed(self.cluster)

    def test_a_worker_that_drains_hands_over_what_waits_for_an_approval(self):
        request = self.submit(to="approved", size=300_000)
        self.await_meeting()

        def has_only_waits():
            return not self.gateway.get(f"/v1/requests/{request}")["invocations"]

        wait_until(has_only_waits, "all the work is done")
        homes = self.counts("guest_requests")
        keeper = next(worker for worker in self.cluster.nodes[2:] if not homes[worker.name])
        self.assertGreater(self.counts("kept_objects")[keeper.name], 0)
        self.assertEqual(keeper.drain(), 0)
        path = f"/v1/requests/{request}/buckets/approved?key=approval"
        self.gateway.request("POST", path, b"approval:a").expect(204)
        result = lines_of(self.gateway.result(request).expect(200).body)
        self.assertEqual(result, ([[*ALL_KEYS, "approval"]], 1_800_010))
        self.assertEqual(figures_of(self.cluster.nodes[1])["cluster"]["resumptions"], 0)


class FormerPrimaryTest(SpreadCase):
    def test_a_worker_that_only_reads_does_not_load_from_it(self):
        cluster = self.enterContext(busy_cluster(3, *PLUGINS, shared=self.folder, standbys=2))
        self.gateway = cluster.nodes[0]
        self.gateway.deploy("spread", SPREAD)

        def remember_and_recall(body):
            insist(lambda: self.gateway.call("spread", body, entry="remember")).expect(200)
            lines = set(self.call(recall="it").decode().splitlines())
            self.assertEqual(lines, {f"{node} {zlib.crc32(body)}" for node in "abc"})

        remember_and_recall(b"old")
        for standby in cluster.standbys:
            standby.detach()
        fail_over(*cluster.standbys)
        remember_and_recall(b"new")
        self.assertEqual(cluster.postgres.sql("SELECT pg_is_in_recovery()"), "f")


class OverflowTest(SpreadCase):
    def test_an_input_that_fits_on_no_worker_fails_its_request(self):
        self.cluster = self.enterContext(busy_cluster(["gateway coordinator"]))
        self.cluster.add("--store-size=1MiB", "--spill-quota=0", roles="worker", overflow_size=0)
        gateway = self.cluster.nodes[0]
        gateway.deploy("spread", SPREAD)
        answer = gateway.call("spread", bytes(2_000_000), entry="remember").expect(500)
        self.assertIn("store full", answer.json()["detail"])
        self.assert_all_is_freed(self.cluster)

    def test_objects_overflow_to_postgres_and_later_ones_stay_local(self):
        self.cluster = self.enterContext(busy_cluster(3, "--store-size=8MiB", "--spill-quota=0"))
        self.gateway = self.cluster.nodes[0]
        self.gateway.deploy("spread", SPREAD)

        def overflowed_by(size):
            before = sum(self.counts("overflowed_bytes").values())
            answer = self.gateway.call("spread", entry="fill", **{"param.size": size}).expect(200)
            self.assertEqual(lines_of(answer.body), ([[key] for key in ALL_KEYS], 6 * size))
            self.assert_all_is_freed(self.cluster)
            return sum(self.counts("overflowed_bytes").values()) - before

        self.assertGreaterEqual(overflowed_by(3_000_000), 9_000_000)
        left = "SELECT 1 FROM sakia.overflow LIMIT 1"
        wait_until(lambda: not self.cluster.postgres.sql(left), "they are erased")
        self.assertEqual(overflowed_by(500_000), 0)
