"""Any node of a cluster takes any call."""

import contextlib
import hashlib
import http.client
import itertools
import json
import random
import re
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import openapi_case
from browser import ENTER, Browser
from cluster_support import SETTLING, Cluster
from server_support import TOKEN, heap_megabytes
from support import APPS, PATIENCE, ROOT, TestCase, wait_until

sys.path.insert(0, str(ROOT / "sdk/python"))
import sakia

MIRROR = APPS / "mirror"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}
PRINTER = {
    "sakia.toml": 'name = "x"\nsource = "app.py"\nentry = "say"\nfunctions.say = {}',
    "app.py": "import sakia\nsay = sakia.function(lambda ctx: print(ctx.input().text()))",
}


def metric(node, name):
    text = node.request("GET", "/metrics").expect(200).body.decode()
    return float(re.search(rf"^sakia_{name} (\S+)$", text, re.MULTILINE)[1])


def nodes_of(node):
    return {one["name"]: one for one in node.get("/v1/status")["nodes"]}


def call_the_calls_port(cluster, node, tls, headers):
    host, port = cluster.members()[node.name]["addresses"]["calls"].split(":")
    kind = {"context": tls} if tls else {}
    make = http.client.HTTPSConnection if tls else http.client.HTTPConnection
    with contextlib.closing(make(host, int(port), timeout=PATIENCE, **kind)) as connection:
        connection.request("GET", "/v1/apps", headers=headers)
        return connection.getresponse().status


class EveryRoute(openapi_case.OpenApi):
    """The API's own tests, through a gateway that owns nothing. This cluster has no TLS."""

    @classmethod
    def make_server(cls):
        roles = ["gateway", "coordinator worker"]
        cls.cluster = cls.enterClassContext(Cluster(roles, secure=False, namespaces=False))
        return cls.cluster.nodes[0]

    def test_without_tls_the_calls_port_takes_no_user(self):
        node = self.cluster.nodes[1]
        self.assertEqual(call_the_calls_port(self.cluster, node, None, AUTHORIZED), 403)
        guess = {"Sakia-Incarnation": "1"}
        self.assertEqual(call_the_calls_port(self.cluster, node, None, guess), 421)

    def test_a_node_that_is_no_gateway_answers_only_about_itself(self):
        node = self.cluster.nodes[1]
        node.request("GET", "/healthz", token=None).expect(200)
        self.assertEqual(metric(node, "cluster_guest_requests"), 0)
        self.assertEqual(list(nodes_of(node)), ["b"])
        self.assertEqual(nodes_of(node)["b"]["roles"], ["coordinator", "worker"])
        node.request("GET", "/v1/status", token=None).expect(401)
        for path in ("/", "/v1/apps", "/v1/logs", "/v1/apps/mirror", "/node/logs"):
            self.assertIn("no gateway", node.request("GET", path).expect(421).json()["detail"])
        self.server.request("GET", "/node/logs").expect(404)


class Steady(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.cluster = cls.enterClassContext(Cluster(3, "--executors", 2, namespaces=False))
        cls.a, cls.b, cls.c = cls.cluster.nodes
        # These names hash to b, and to a, b and c.
        cls.app, cls.printers = "mirror", ["chalk", "ink", "press"]
        cls.a.deploy(cls.app, MIRROR)
        for name in cls.printers:
            cls.a.deploy(name, PRINTER)

    def test_only_a_call_for_another_node_is_passed_on_and_only_once(self):
        def passed():
            return [metric(node, "gateway_passed_calls_total") for node in self.cluster.nodes]

        a, b, c = passed()
        for node in (self.a, self.b, self.a):
            self.assertEqual(node.call(self.app, b"hi").expect(200).body, b"hi")
        self.assertEqual(passed(), [a + 2, b, c])

    def test_the_token_is_checked_before_anything_is_passed_on(self):
        before = metric(self.a, "gateway_passed_calls_total")
        for token in (None, "wrong"):
            self.a.request("POST", f"/v1/apps/{self.app}/call", token=token).expect(401)
        self.assertEqual(metric(self.a, "gateway_passed_calls_total"), before)
        self.a.call(self.app, headers={"Sakia-Incarnation": "1"}).expect(200)

    def test_the_calls_port_takes_a_certificate_and_no_token(self):
        folder = self.cluster.certificates
        tls = ssl.create_default_context(cafile=folder / "ca.pem")
        with self.assertRaises((ssl.SSLError, ConnectionError)):
            call_the_calls_port(self.cluster, self.b, tls, AUTHORIZED)
        self.assertEqual(call_the_calls_port(self.cluster, self.b, None, AUTHORIZED), 400)
        self.a.sakia("cluster", "certs", self.folder, "a", check=True)
        tls.load_cert_chain(self.folder / "a.pem", self.folder / "a.key")
        with self.assertRaises((ssl.SSLError, ConnectionError)):
            call_the_calls_port(self.cluster, self.b, tls, AUTHORIZED)
        tls.load_cert_chain(folder / "a.pem", folder / "a.key")
        self.assertEqual(call_the_calls_port(self.cluster, self.b, tls, {}), 200)

    def test_what_does_not_exist_is_not_found(self):
        self.a.request("GET", "/healthz?probe=1", token=None).expect(200)
        self.a.call("absent").expect(404)
        known = self.a.submit(self.app)
        for request in ("nonsense", "0123456789abcdef-1", known + "999"):
            self.a.request("GET", f"/v1/requests/{request}").expect(404)
        self.assertEqual(self.a.get("/v1/requests", app="absent")["requests"], [])
        self.a.request("GET", "/v1/requests?before=x").expect(400)
        self.a.request("GET", "/v1/logs?after=7").expect(400)

    def test_a_large_body_streams_both_ways(self):
        block = random.Random(1).randbytes(2**20)
        expected = hashlib.sha256(block * 100).digest()
        before = heap_megabytes(self.a)
        for headers in ({"Content-Length": str(100 * len(block))}, {}):  # The second is chunked.
            connection = self.enterContext(contextlib.closing(self.a.connect()))
            growth = []

            def blocks(growth=growth):
                for _ in range(100):
                    growth.append(heap_megabytes(self.a) - before)
                    yield block

            connection.request("POST", f"/v1/apps/{self.app}/call", blocks(), headers | AUTHORIZED)
            response, digest = connection.getresponse(), hashlib.sha256()
            while piece := response.read(2**20):
                growth.append(heap_megabytes(self.a) - before)
                digest.update(piece)
            self.assertEqual(digest.digest(), expected)
            self.assertLess(max(growth), 8)
        self.a.call("absent", bytes(30_000_000)).expect(404)

    def test_a_caller_who_goes_away_cancels_its_request(self):
        with contextlib.closing(self.a.connect()) as connection:
            connection.request("POST", f"/v1/apps/{self.app}/call?entry=nap", b"600", AUTHORIZED)
            wait_until(lambda: self.c.get("/v1/status")["invocations"]["running"], "it runs")
            [request] = self.c.get("/v1/requests", state="running")["requests"]
        self.assertEqual(self.c.get(f"/v1/requests/{request['id']}?wait=60s")["state"], "cancelled")

    def test_the_status_has_every_node_and_their_sums(self):
        self.a.call(self.app, b"hi").expect(200)
        for asked in self.cluster.nodes:
            status = asked.get("/v1/status")
            nodes = status["nodes"]
            self.assertEqual(
                [(one["name"], one["pid"], one["self"], one["error"]) for one in nodes],
                [(n.name, n.process.pid, n is asked, None) for n in self.cluster.nodes],
            )
            for group, key in (("store", "size"), ("invocations", "done")):
                self.assertEqual(status[group][key], sum(one[group][key] for one in nodes))
            owners = {self.app: "b"} | dict(zip(self.printers, "abc", strict=True))
            self.assertEqual({app: one["name"] for one in nodes for app in one["apps"]}, owners)
            for apps in (status["apps"], asked.get("/v1/apps")["apps"]):
                self.assertEqual(
                    [(app["name"], app["node"]) for app in apps], sorted(owners.items())
                )
        text = self.c.sakia("status").stdout.decode()
        self.assertRegex(text, rf"\nb +gateway,coordinator,worker +ready +{self.b.process.pid} ")
        self.assertIn("\nc (this) ", text)

    def test_pages_of_requests_run_through_all_coordinators(self):
        dice = random.Random(2)
        apps = [dice.choice(self.printers) for _ in range(25)]
        made = [self.a.call(app, b"paged").expect(200).headers["Sakia-Request-Id"] for app in apps]
        everything = [one["id"] for one in self.a.get("/v1/requests", limit=1000)["requests"]]
        self.assertEqual(everything[:25], made[::-1])
        listed, query = [], {}
        for node in itertools.cycle(self.cluster.nodes):
            page = node.get("/v1/requests", limit=4, **query)
            listed += [one["id"] for one in page["requests"]]
            if page["next"] is None:
                break
            self.assertEqual(len(page["requests"]), 4)
            query = {"before": page["next"]}
        self.assertEqual(listed, everything)
        of_one = self.a.get("/v1/requests", app=self.printers[2], state="succeeded")["requests"]
        self.assertEqual({one["app"] for one in of_one}, {self.printers[2]})

    def test_pages_of_the_log_have_each_line_once_with_its_node(self):
        after = self.a.get("/v1/logs")["next"]
        said = [("abc"[number % 3], f"line {number}") for number in range(12)]
        for node, text in said:
            self.a.call(self.printers["abc".index(node)], text.encode()).expect(200)
        lines = []
        for node in itertools.cycle(self.cluster.nodes):
            page = node.get("/v1/logs", after=after, limit=5, wait="60s")
            self.assertIn(len(page["lines"]), range(1, 6))
            lines += [(one["node"], one["message"]) for one in page["lines"] if one["function"]]
            after = page["next"]
            if len(lines) >= len(said):
                break
        self.assertCountEqual(lines, said)
        self.assertEqual(self.b.get("/v1/logs", after=after, app=self.printers[0])["lines"], [])
        [last] = self.a.get("/v1/logs", app=self.printers[2], limit=1)["lines"]
        self.assertEqual((last["node"], last["message"]), said[-1])

    def test_attempts_show_their_node(self):
        request = self.a.call(self.app, b"why", entry="fail").expect(500).json()["id"]
        self.assertIn("fail, attempt 2 on b,", self.c.sakia("describe", request).stdout.decode())
        trace = self.c.sakia("trace", request, "--output", self.folder / "trace.json")
        self.assertIn("2 on b", trace.stdout.decode())
        self.assertIn(f"{self.app} on b", (self.folder / "trace.json").read_text())

        browser = self.enterContext(Browser())
        browser.open(self.c.url)
        wait_until(lambda: browser.texts("input"), "it asks for the token")
        browser.press(TOKEN + ENTER)
        names = "[data-key=nodes] td:first-child"
        wait_until(lambda: browser.texts(names) == ["a", "b", "c (this)"], "it lists the nodes")
        browser.open(f"{self.c.url}/#/requests/{request}")
        wait_until(lambda: browser.texts(".timeline .name") == ["fail on b"], "it names the node")


class FailOver(TestCase):
    """The gateway `a` stays, and the owner of `mirror` goes."""

    def begin(self, roles=("gateway", "coordinator worker gateway", "coordinator worker gateway")):
        self.cluster = self.enterContext(Cluster(roles, "--executors", 4, namespaces=False))
        self.pool = ThreadPoolExecutor(16)
        self.addCleanup(self.pool.shutdown, wait=False)
        self.gateway = self.cluster.nodes[0]
        self.gateway.deploy("mirror", MIRROR)
        self.owner = self.cluster.owner_of("mirror")

    def call(self, body=b"", key=None, **query):
        headers = {"Idempotency-Key": key} if key else {}
        return self.pool.submit(self.gateway.call, "mirror", body, headers, **query)

    def await_requests(self, count):
        def are_running():
            return len(self.gateway.get("/v1/requests", state="running")["requests"]) == count

        wait_until(are_running, f"{count} requests run", SETTLING)

    def answer_all(self):
        for request in self.gateway.get("/v1/requests", state="running")["requests"]:
            path = f"/v1/requests/{request['id']}/buckets/answers?key=answer"
            key = {"Idempotency-Key": "answer"}
            self.gateway.request("POST", path, b"yes", headers=key).expect(204)

    def assert_unavailable(self, answer, words, in_doubt=None):
        problem = answer.expect(503).json()
        self.assertIn(words, problem["detail"])
        self.assertEqual((answer.headers["Retry-After"], problem.get("in_doubt")), ("1", in_doubt))

    def test_a_killed_coordinator(self):
        self.begin()
        follower = self.start(
            "logs", "-f", "--json", "--app", "mirror", env=self.gateway.client_env
        )
        client = self.enterContext(sakia.Client(self.gateway.url, token=TOKEN))
        by_python = self.pool.submit(client.app("mirror").call, b"", entry="ask")
        by_command = self.pool.submit(self.gateway.sakia, "call", "mirror", "--entry", "ask")
        keyed = self.call(key="small", entry="ask")
        large = self.call(bytes(300_000), key="large", entry="ask")
        plain = self.call(b"600", entry="nap")
        self.await_requests(5)
        self.assertEqual(json.loads(follower.stdout.readline())["node"], self.owner.name)

        self.owner.kill()
        self.assert_unavailable(plain.result(), "may have taken effect", in_doubt=True)
        self.assert_unavailable(large.result(), "its body was not kept")
        fresh = [self.call(body) for body in (b"new", bytes(5_000_000), iter([b"in ", b"chunks"]))]
        apps = self.pool.submit(self.gateway.get, "/v1/apps")
        bodies = [one.result().expect(200).body for one in fresh]
        self.assertTrue(bodies == [b"new", bytes(5_000_000), b"in chunks"])
        heir = self.cluster.owner_of("mirror")
        self.assertIsNot(heir, self.owner)
        self.assertEqual([app["node"] for app in apps.result()["apps"]], [heir.name])
        self.assertGreaterEqual(metric(self.gateway, "gateway_held_calls_total"), 4)

        self.await_requests(4)
        self.answer_all()
        self.assertEqual(keyed.result().expect(200).body, b"yes")
        self.assertEqual(by_python.result().bytes(), b"yes")
        self.assert_prints(by_command.result(), b"yes")
        self.call(b"0", entry="nap").result().expect(200)
        self.assertEqual(json.loads(follower.stdout.readline())["node"], heir.name)

    def test_a_frozen_coordinator(self):
        self.begin()
        keyed = self.call(key="k", entry="ask")
        self.await_requests(1)
        # Connections for the calls below, which so are sent to a node that will not read them.
        for nap in [self.call(b"0.3", entry="nap") for _ in range(8)]:
            nap.result().expect(200)
        client = self.enterContext(sakia.Client(self.gateway.url, token=TOKEN))
        cursor = self.gateway.get("/v1/logs")["next"]

        self.owner.freeze()
        plain = self.call(b"hi")
        unsafe = [
            self.pool.submit(client.app("mirror").delete, trigger="events:echo"),
            self.pool.submit(self.gateway.sakia, "delete", "mirror", "--trigger", "events:echo"),
        ]
        logs = self.pool.submit(self.gateway.get, "/v1/logs", after=cursor)
        nodes = nodes_of(self.gateway)
        self.assertEqual([name for name in nodes if nodes[name]["error"]], [self.owner.name])
        self.assertEqual(nodes[self.owner.name]["pid"], self.owner.process.pid)
        self.assertEqual(logs.result()["silent_nodes"], [self.owner.name])

        self.assert_unavailable(plain.result(), "it has left the cluster", in_doubt=True)
        self.assertRaisesRegex(sakia.Error, "may have taken effect", unsafe[0].result)
        self.assert_fails(unsafe[1].result(), 1, "may have taken effect")
        self.answer_all()
        self.assertEqual(keyed.result().expect(200).body, b"yes")
        self.assertNotIn(self.owner.name, nodes_of(self.gateway))

    def test_an_app_that_is_handed_over_fails_no_keyed_call_at_any_node(self):
        self.begin()
        self.owner.drain()
        self.gateway = interim = self.cluster.owner_of("mirror")
        self.assertIsNot(interim, self.owner)
        self.call().result().expect(200)
        passed = metric(interim, "gateway_passed_calls_total")
        waiting = self.call(b"body", key="waits", entry="ask")
        self.await_requests(1)
        self.assertEqual(metric(interim, "gateway_passed_calls_total"), passed)

        def keep_calling(node):
            for number in itertools.count():
                text = f"{node.name} {number}"
                answer = node.call("mirror", text.encode(), {"Idempotency-Key": text})
                self.assertEqual(answer.expect(200).body.decode(), text)
                if waiting.done():
                    return

        load = [self.pool.submit(keep_calling, node) for node in (self.cluster.nodes[0], interim)]
        self.owner.start()
        wait_until(lambda: nodes_of(interim)[self.owner.name]["apps"], "it is back", SETTLING)
        [request] = [
            one
            for one in interim.get("/v1/requests", state="running")["requests"]
            if one["entry"] == "ask"
        ]
        path = f"/v1/requests/{request['id']}/buckets/answers?key=answer"
        interim.request("POST", path, b"yes").expect(204)
        self.assertEqual(waiting.result().expect(200).body, b"yes")
        for caller in load:
            caller.result()

    def test_a_gateway_that_has_not_joined_denies_no_request_and_lists_nothing(self):
        self.begin(["gateway", "coordinator worker"])
        request = self.gateway.submit("mirror", b"kept")
        self.gateway.kill()
        self.cluster.etcd.kill()
        self.gateway.launch()
        wait_until(lambda: "listening on" in self.gateway.log(), "it listens")
        for path in (f"/v1/requests/{request}/result", "/v1/apps", "/v1/requests", "/v1/status"):
            self.assert_unavailable(self.gateway.request("GET", path), "join")
        self.cluster.etcd.start()
        self.gateway.await_health()
        self.gateway.result(request).expect(200)

    def test_a_gateway_that_stops_lets_its_calls_end(self):
        self.begin(["gateway", "coordinator worker"])
        plain = self.call(b"1", entry="nap")
        self.await_requests(1)
        self.assertEqual(self.gateway.drain(), 0)
        self.assertEqual(plain.result().expect(200).body, b"rested")

    def test_with_no_coordinator_a_call_is_held_for_ten_seconds(self):
        self.begin(["gateway", "coordinator worker"])
        self.owner.kill()
        call = self.call(b"hi")
        listing = self.pool.submit(self.gateway.request, "GET", "/v1/requests")
        self.assert_unavailable(call.result(), "tried for 10s")
        self.assert_unavailable(listing.result(), 'would lack the app "mirror"')
        self.assertEqual(metric(self.gateway, "gateway_failed_calls_total"), 1)
        text = self.gateway.request("GET", "/metrics").body
        subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
