"""The server as HTTP clients meet it: sockets, curl and TLS."""

import hashlib
import http.client
import json
import random
import select
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import msgpack
from server_support import OBJECTS, TOKEN, Answer, Server, heap_megabytes, pack_objects
from support import APPS, PATIENCE, TestCase, wait_until

CALL = "/v1/apps/mirror/call"


def head(method, target, *fields):
    lines = [f"{method} {target} HTTP/1.1", "Host: h", f"Authorization: Bearer {TOKEN}", *fields]
    return "\r\n".join([*lines, "", ""]).encode()


def post(target, body, *fields):
    return head("POST", target, f"Content-Length: {len(body)}", *fields) + body


class Peer:
    """A connection on which the test writes the bytes itself."""

    def __init__(self, server):
        self.socket = socket.create_connection(("127.0.0.1", server.port), PATIENCE)
        if server.tls:
            self.socket = server.tls.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self.file = self.socket.makefile("rb")
        self.send = self.socket.sendall

    def read(self, *, has_body=True):
        status = int(self.file.readline().split()[1])
        headers = http.client.parse_headers(self.file)
        size = int(headers.get("Content-Length", 0)) if has_body else 0
        return Answer(status, headers, self.file.read(size))

    def is_closed(self):
        return self.file.read(1) == b""

    def close(self):
        self.file.close()
        self.socket.close()


class HttpCase(TestCase):
    config = ""

    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(cls.make_server())
        cls.server.deploy("mirror", APPS / "mirror")

    @classmethod
    def make_server(cls):
        return Server(config=cls.config)

    def connect(self):
        peer = Peer(self.server)
        self.addCleanup(peer.close)
        return peer

    def exchange(self, request):
        peer = self.connect()
        peer.send(request)
        return peer.read()

    def curl(self, path, *options):
        token = f"Authorization: Bearer {TOKEN}"
        command = ["curl", "-sS", "--noproxy", "*", "-H", token, *options, self.server.url + path]
        return subprocess.run(command, capture_output=True, timeout=PATIENCE, check=True).stdout

    def assert_problem(self, answer, status, *words):
        answer.expect(status)
        self.assertEqual(answer.headers["Content-Type"], "application/problem+json")
        self.assertEqual(answer.json()["status"], status)
        for word in words:
            self.assertIn(word, answer.json()["detail"])

    def active(self):
        return self.server.get("/v1/status")["requests"]["active"]

    def assert_nothing_is_left(self):
        def is_empty():
            status = self.server.get("/v1/status")
            return status["requests"]["active"] == status["store"]["objects"] == 0

        wait_until(is_empty, "no request and no object is left", 20)


class Transfers:
    """What must hold with and without TLS."""

    def test_pipelined_calls_are_answered_in_order(self):
        peer = self.connect()
        calls = [post(CALL, str(number).encode() * number) for number in range(200)]
        peer.send(post(CALL + "?entry=nap", b"0.05") + b"".join(calls))
        self.assertEqual(peer.read().body, b"rested")
        for number in range(200):
            self.assertEqual(peer.read().body, str(number).encode() * number)

    def test_a_large_body_goes_both_ways_and_not_through_the_heap(self):
        block = random.Random(1).randbytes(2**20)
        expected = hashlib.sha256(block * 48).digest()
        before = heap_megabytes(self.server)
        for headers in ({"Content-Length": str(48 * len(block))}, {}):  # The second is chunked.
            connection = self.server.connect()
            self.addCleanup(connection.close)
            growth = []

            def blocks(growth=growth):
                yield from [block] * 47
                growth.append(heap_megabytes(self.server) - before)
                yield block

            connection.request(
                "POST", CALL, blocks(), headers | {"Authorization": f"Bearer {TOKEN}"}
            )
            response = connection.getresponse()
            growth.append(heap_megabytes(self.server) - before)
            self.assertEqual(hashlib.sha256(response.read()).digest(), expected)
            self.assertLess(max(growth), 8)
        self.assert_nothing_is_left()

    def test_a_client_that_is_still_sending_can_read_its_refusal(self):
        answer = self.server.request("POST", CALL, bytes(30_000_000), token="wrong")
        self.assert_problem(answer, 401)
        self.assertEqual(answer.headers["Connection"], "close")

    def test_a_client_that_goes_away_cancels_its_request(self):
        peer = self.connect()
        peer.send(post(CALL + "?entry=nap", b"600"))
        wait_until(self.active, "it runs")
        [request] = self.server.get("/v1/requests", state="running")["requests"]
        peer.close()
        ended = self.server.get(f"/v1/requests/{request['id']}", wait="60s")
        self.assertEqual(ended["state"], "cancelled")


class Protocol(Transfers, HttpCase):
    def test_chunked_bodies_that_grow_side_by_side_stay_apart(self):
        peers = [self.connect() for _ in range(3)]
        sent = [b""] * len(peers)
        for peer in peers:
            peer.send(head("POST", CALL, "Transfer-Encoding: chunked"))
        dice = random.Random(2)
        for _ in range(60):
            which, chunk = dice.randrange(len(peers)), dice.randbytes(dice.randint(1, 200_000))
            peers[which].send(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            sent[which] += chunk
        for peer, body in zip(peers, sent, strict=True):
            peer.send(b"0\r\n\r\n")
            self.assertTrue(peer.read().body == body)
        self.assert_nothing_is_left()

    def test_a_result_is_plain_bytes(self):
        answer = self.server.call("mirror", b"<script>\0\xff").expect(200)
        self.assertEqual(answer.body, b"<script>\0\xff")
        self.assertEqual(answer.headers["Content-Type"], "application/octet-stream")
        self.assertEqual(answer.headers["X-Content-Type-Options"], "nosniff")
        self.server.get("/v1/requests/" + answer.headers["Sakia-Request-Id"])

    def test_a_connection_outlasts_head_and_small_refusals(self):
        peer = self.connect()
        peer.send(head("HEAD", "/v1/apps") + head("HEAD", "/nowhere") + head("GET", "/v1/apps"))
        first, second = peer.read(has_body=False), peer.read(has_body=False)
        self.assertEqual((first.status, second.status), (200, 404))
        self.assertEqual(len(peer.read().body), int(first.headers["Content-Length"]))

        peer.send(head("POST", "/v1/apps/none/call", "Content-Length: 26"))
        self.assert_problem(peer.read(), 404, "none")
        peer.send(b"GET /not-a-request HTTP/1." + post("http://h" + CALL, b"next"))
        self.assertEqual(peer.read().body, b"next")

    def test_a_connection_closes_when_asked_and_in_version_1_0(self):
        for request in (
            head("GET", "/healthz", "Connection: close"),
            b"GET /healthz HTTP/1.0\r\n\r\n",
        ):
            peer = self.connect()
            peer.send(request)
            peer.read().expect(200)
            self.assertTrue(peer.is_closed())

    def test_a_request_may_come_byte_by_byte(self):
        peer = self.connect()
        peer.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in head("POST", CALL, "Transfer-Encoding: chunked") + b"2\r\nhi\r\n0\r\n\r\n":
            peer.send(bytes([byte]))
            time.sleep(0.0005)
        self.assertEqual(peer.read().body, b"hi")

    def test_expect_gets_leave_or_its_refusal_before_the_body(self):
        fields = ("Content-Length: 2", "Expect: 100-continue")
        peer = self.connect()
        peer.send(head("POST", CALL, *fields))
        peer.read().expect(100)
        peer.send(b"hi")
        self.assertEqual(peer.read().body, b"hi")

        for target, status in ((CALL + "?entry=ech", 400), ("/v1/apps/none/call", 404)):
            peer = self.connect()
            peer.send(head("POST", target, *fields))
            self.assert_problem(peer.read(), status)
            self.assertTrue(peer.is_closed())

    def test_a_client_that_has_only_ended_its_sending_is_answered(self):
        peer = self.connect()
        peer.send(head("GET", "/healthz") * 2)
        peer.socket.shutdown(socket.SHUT_WR)
        self.assertEqual([peer.read().status, peer.read().status], [200, 200])
        self.assertTrue(peer.is_closed())

    def test_a_keyed_call_outlives_its_client(self):
        peer = self.connect()
        peer.send(post(CALL + "?entry=ask", b"", "Idempotency-Key: outlives"))
        wait_until(self.active, "it runs")
        peer.socket.shutdown(socket.SHUT_WR)
        self.assertTrue(peer.is_closed())
        [request] = self.server.get("/v1/requests", state="running")["requests"]
        self.server.request(
            "POST", f"/v1/requests/{request['id']}/buckets/answers?key=answer", b"yes"
        ).expect(204)
        again = self.server.call("mirror", b"", {"Idempotency-Key": "outlives"}, entry="ask")
        self.assertEqual(again.body, b"yes")

    def test_a_body_that_is_cut_off_starts_nothing(self):
        before = self.server.get("/v1/requests", limit=1)["requests"]
        peer = self.connect()
        peer.send(post(CALL + "?async=true", bytes(1_000_000))[:-1])
        peer.socket.shutdown(socket.SHUT_WR)
        self.assertTrue(peer.is_closed())
        self.assert_nothing_is_left()
        self.assertEqual(self.server.get("/v1/requests", limit=1)["requests"], before)

    def test_what_is_not_http_gets_400(self):
        for request in (
            b"\x16\x03\x01\x02",
            b"hello\n",
            head("POST", CALL, "Transfer-Encoding: gzip"),
        ):
            peer = self.connect()
            peer.send(request + head("GET", "/healthz"))
            self.assert_problem(peer.read(), 400)
            self.assertTrue(peer.is_closed())

    def test_unknown_routes_and_methods(self):
        for path in ("/v1/app", "/v1/apps/", "/v1/apps//call", "/%761/apps", "/v1/requests/x"):
            self.assert_problem(self.server.request("GET", path), 404)
        self.assert_problem(self.server.request("GET", "/v1/app", token=None), 401)
        answer = self.server.request("GET", CALL)
        self.assert_problem(answer, 405)
        self.assertEqual(answer.headers["Allow"], "POST")

    def test_the_query_is_decoded_and_checked(self):
        query = (
            "?entry=show&key=a%2Fb+c&group=%C3%A9&param.p=1%262%3D&event_time=2031-01-01T00:00:00Z"
        )
        shown = self.server.request("POST", CALL + query, b"text").json()
        self.assertEqual(shown, {"inputs": [["a/b c", "é", "text"]], "p": "1&2="})
        for query, words in {
            "asnyc=true": 'did you mean "async"',
            "async=yes": "neither true nor false",
            "timeout=5": "timeout",
            "timeout=0s": "more than zero",
            "entry=": "empty",
            "entry=echo&entry=show": "more than once",
            "key=%zz": "percent-encoded",
            "param.=1": "unknown query key",
            "event_time=2031-02-30T00:00:00Z": "is not a time",
            "event_time=2031-02-03T00:00:00": "is not a time",
            "event_time=2031-02-03T00:00:00Z%00": "is not a time",
            "event_time=2262-01-01T00:00:00Z": "is not a time",
            "event_time=infinite-future": "is not a time",
        }.items():
            self.assert_problem(self.server.request("POST", f"{CALL}?{query}"), 400, words)

    def test_an_event_time_may_have_any_form_of_rfc_3339(self):
        self.server.deploy("workshop", APPS / "workshop")
        for text, nanoseconds in {
            "1970-01-01t00:00:01.5z": 1_500_000_000,
            "1970-01-01%2001:00:00+01:00": 0,
            "1969-12-31T23:00:00.0000010009-01:00": 1000,
            "1969-12-31T23:59:60Z": 0,
        }.items():
            path = f"/v1/apps/workshop/call?event_time={text}"
            answer = self.server.request("POST", path, headers={"Accept": OBJECTS})
            self.assertEqual(msgpack.unpackb(answer.expect(200).body)[2], nanoseconds, text)

    def test_each_part_from_curl_is_an_input(self):
        file = self.write("notes.txt", b"one\r\n--two\r\n")
        shown = self.curl(CALL + "?entry=show", "-F", f"file=@{file}", "-F", "field=", "-F", "b=2")
        expected = [["notes.txt", "", "one\r\n--two\r\n"], ["field", "", ""], ["b", "", "2"]]
        self.assertEqual(json.loads(shown)["inputs"], expected)

    def test_curl_deploys_an_app(self):
        manifest = (APPS / "mirror/sakia.toml").read_text().replace('"mirror"', '"by-curl"')
        files = [
            "-F",
            f"f=@{self.write('sakia.toml', manifest)}",
            "-F",
            f"f=@{APPS}/mirror/mirror.py",
        ]
        self.assertEqual(
            json.loads(self.curl("/v1/apps/by-curl", "-XPUT", *files))["name"], "by-curl"
        )
        self.assertEqual(self.curl("/v1/apps/by-curl/call", "-d", "a=b"), b"a=b")

    def test_objects_go_in_and_come_out(self):
        objects = [("a", b""), ("b", bytes(range(256)) * 300), ("c", b"3")]
        headers = {"Content-Type": OBJECTS, "Accept": f"text/html, {OBJECTS};q=0.5"}
        answer = self.server.call("mirror", pack_objects(reversed(objects)), headers).expect(200)
        self.assertEqual(answer.headers["Content-Type"], OBJECTS)
        reader = msgpack.Unpacker()
        reader.feed(answer.body)
        replies = [(key.decode(), reader.read_bytes(size)) for key, _, _, size in reader]
        self.assertEqual(replies, objects)
        none = self.server.call("mirror", b"", {"Content-Type": OBJECTS}, entry="show")
        self.assertEqual(none.json()["inputs"], [])

    def test_a_malformed_body_is_refused_and_changes_nothing(self):
        before = self.server.get("/v1/requests", limit=1)["requests"]
        for kind, body in (
            ("application/json", b'{"a": '),
            ("Application/JSON; charset=utf-8", b"[" * 100_000),
            ("application/msgpack", b"\xdd\xff\xff\xff\xff"),
            ("multipart/form-data", b""),
            ("multipart/form-data; boundary=b", b"--b\r\n\r\nno end"),
            (OBJECTS, pack_objects([("a", bytes(1000))]) + b"\xc1"),
            (OBJECTS, msgpack.packb([b"", b"", None, 2**62])),
        ):
            answer = self.server.call("mirror", body, {"Content-Type": kind}, **{"async": "true"})
            self.assertIn(answer.status, (400, 413), kind)
        self.assert_problem(self.server.call("mirror", b"x", {"Content-Encoding": "gzip"}), 415)
        for body in (b"", b"[", b'{"paused": 1}', b'{"paused": true, "x": 1}', b"[" * 4000):
            self.assert_problem(self.server.request("PATCH", "/v1/apps/mirror", body), 400)
        self.assertEqual(self.server.get("/v1/requests", limit=1)["requests"], before)
        self.assert_nothing_is_left()
        for kind, body in (("json", b' {"a": [1.5]} '), ("json", b""), ("msgpack", b"\x91\x01")):
            answer = self.server.call("mirror", body, {"Content-Type": f"application/{kind}"})
            self.assertEqual(answer.expect(200).body, body)

    def test_bytes_that_are_not_utf_8_are_replaced_in_json(self):
        request = self.server.submit("mirror", **{"param.p": b"a\xff\r\n"})
        details = self.server.get(f"/v1/requests/{request}", wait="60s")
        self.assertEqual(details["params"], {"p": "a\ufffd\r\n"})

    def test_the_log_can_be_followed(self):
        after = self.server.get("/v1/logs")["next"]
        self.assertEqual(
            self.server.get("/v1/logs", after=after, app="x", wait="20ms")["lines"], []
        )
        peer = self.connect()
        peer.send(head("GET", f"/v1/logs?after={after}&app=mirror&wait=100s"))
        self.assertFalse(select.select([peer.socket], [], [], 0.1)[0])
        request = self.server.call("mirror", b"0", entry="nap").headers["Sakia-Request-Id"]
        line = peer.read().json()["lines"][0]
        self.assertEqual([line["request"], line["function"]], [request, "nap"])
        self.assertEqual(line["message"], "napping")

    def test_the_metrics_pass_promtool_and_count(self):
        def read():
            text = self.server.request("GET", "/metrics").expect(200).body.decode()
            lines = [line.rpartition(" ") for line in text.splitlines() if line[0] != "#"]
            return text, {name: float(value) for name, _, value in lines}

        before = read()[1]
        self.server.call("mirror", b"why", entry="fail").expect(500)
        text, after = read()
        for name, growth in {
            'sakia_requests_total{app="mirror",state="failed"}': 1,
            'sakia_request_duration_seconds_bucket{app="mirror",le="+Inf"}': 1,
            'sakia_attempts_total{app="mirror",function="fail",outcome="failed"}': 2,
            'sakia_http_responses_total{code="500"}': 1,
        }.items():
            self.assertEqual(after[name] - before.get(name, 0), growth, name)
        check = ["promtool", "check", "metrics"]
        done = subprocess.run(check, input=text, capture_output=True, text=True)
        self.assertEqual((done.returncode, done.stdout + done.stderr), (0, ""))

    def test_the_dashboard_is_public_and_confined(self):
        page = self.server.request("GET", "/?from=mail", token=None).expect(200)
        self.assertIn("default-src 'none'", page.headers["Content-Security-Policy"])
        self.assertNotIn("unsafe", page.headers["Content-Security-Policy"])
        for path in ("..%2Fopenapi.json", "../openapi.json", "..", "%00"):
            self.server.request("GET", "/dashboard/" + path, token=None).expect(404)

    def test_many_clients_get_their_own_answers(self):
        def converse(client):
            peer = self.connect()
            for number in range(30):
                body = f"{client}.{number} ".encode() * (number * client + 1)
                peer.send(post(CALL, body))
                self.assertEqual(peer.read().body, body)

        with ThreadPoolExecutor(32) as pool:
            list(pool.map(converse, range(32)))


class Tls(Transfers, HttpCase):
    @classmethod
    def make_server(cls):
        server = Server(config='tls = { certificate = "cert.pem", key = "key.pem" }')
        make = (
            "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
        )
        name = ["-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(make.split() + name, cwd=server.folder, check=True, capture_output=True)
        server.tls = ssl.create_default_context(cafile=server.folder / "cert.pem")
        return server

    def test_curl_calls_it(self):
        trust = ("--cacert", self.server.folder / "cert.pem")
        self.assertEqual(self.curl(CALL, *trust, "-d", "hi"), b"hi")

    def test_plain_http_is_told_to_use_https(self):
        plain = http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=PATIENCE)
        self.addCleanup(plain.close)
        plain.request("GET", "/healthz")
        response = plain.getresponse()
        self.assert_problem(
            Answer(response.status, response.headers, response.read()), 400, "https"
        )


class SmallStore(HttpCase):
    @classmethod
    def make_server(cls):
        return Server("--store-size", "210MB", "--spill-quota", "0")

    def test_a_chunked_body_may_nearly_fill_it(self):
        block = random.Random(3).randbytes(10**6)
        answer = self.server.call("mirror", iter([block] * 200)).expect(200)
        self.assertTrue(answer.body == block * 200)
        self.assert_nothing_is_left()

    def test_a_chunked_body_is_told_whether_it_could_ever_fit(self):
        def send(megabytes):
            return self.server.call("mirror", iter([bytes(10**6)] * megabytes))

        self.assert_problem(send(211), 413, "--store-size")
        napper = self.connect()
        napper.send(post(CALL + "?entry=nap", b"600".ljust(180 * 10**6)))
        wait_until(self.active, "it runs")
        self.assert_problem(send(211), 413, "--store-size")
        self.assert_problem(send(40), 429, "store full")
        napper.close()
        self.assert_nothing_is_left()
        send(40).expect(200)


class Limits(HttpCase):
    config = """
        [limits]
        body_size = "100KiB"
        header_size = "2KiB"
        target_size = 512
        connections = 12
        client_timeout = "600ms"
        idle_timeout = "1s"
        app_requests = 3
        """

    def test_sizes(self):
        self.server.call("mirror", bytes(102_400)).expect(200)
        self.assert_problem(self.server.call("mirror", bytes(102_401)), 413, "body_size")
        self.assert_problem(self.server.call("mirror", iter([bytes(60_000)] * 200)), 413)
        huge = head("POST", CALL, f"Content-Length: {2**63}", "Expect: 100-continue")
        self.assert_problem(self.exchange(huge), 413)
        self.assert_problem(
            self.server.call("mirror", headers={"X": "x" * 2048}), 431, "header_size"
        )
        self.assert_problem(self.server.call("mirror", key="k" * 512), 414, "target_size")
        self.assert_nothing_is_left()

    def test_connections(self):
        waiting = [self.connect() for _ in range(12)]
        for peer in waiting:
            peer.send(head("GET", "/v1/logs?app=none&wait=1h"))
        answer = self.server.request("GET", "/healthz")
        self.assert_problem(answer, 503, "connections")
        self.assertEqual(answer.headers["Retry-After"], "1")
        for peer in waiting:
            peer.close()
        self.wait_for_connections(1)

    def wait_for_connections(self, count):
        line = f"\nsakia_http_connections {count}\n".encode()
        wait_until(
            lambda: line in self.server.request("GET", "/metrics").body, "they have gone", 20
        )

    def test_slow_senders_get_408_and_silent_ones_are_closed(self):
        in_head, in_body, silent, idle, patient = (self.connect() for _ in range(5))
        in_head.send(b"GET /healthz HTTP/1.1\r\nX: ")
        in_body.send(head("POST", CALL, "Content-Length: 5000"))
        idle.send(head("GET", "/healthz"))
        patient.send(post(CALL + "?entry=nap", b"1.3"))
        for _ in range(16):
            for peer in (in_head, in_body):
                peer.send(b"x")
            time.sleep(0.05)
        self.assert_problem(in_head.read(), 408, "head")
        self.assert_problem(in_body.read(), 408, "body")
        idle.read().expect(200)
        self.assertTrue(all(peer.is_closed() for peer in (in_head, in_body, silent, idle)))
        self.assertEqual(patient.read().body, b"rested")

    def test_a_client_that_does_not_read_is_dropped_with_its_result(self):
        peer = self.connect()
        peer.send(post(CALL + "?entry=fill", b"50000000"))
        peer.read(has_body=False).expect(200)
        self.wait_for_connections(1)
        self.assert_nothing_is_left()
        with self.assertRaises(ConnectionResetError):
            peer.file.read()

    def test_overload_is_429_before_the_body(self):
        requests = [self.server.submit("mirror", entry="ask") for _ in range(3)]
        answer = self.exchange(head("POST", CALL, "Content-Length: 9", "Expect: 100-continue"))
        self.assert_problem(answer, 429)
        self.assertEqual(answer.headers["Retry-After"], "1")
        for request in requests:
            self.server.request("DELETE", f"/v1/requests/{request}").expect(200)
        self.server.call("mirror").expect(200)
