"""The edge trusts neither visitors nor origins."""

import gzip
import http.client
import select
import time
import zlib

from cluster_support import Cluster
from edge_support import (
    EDGE,
    OriginHandler,
    allow,
    edge_port,
    edge_server,
    exchange,
    files_of,
    origin,
    route_app,
    scripted,
    visit,
)
from support import APPS, PATIENCE, TestCase, sakia, wait_until

LANGUAGES = ("/cpp", "/py", "/js")
PASS_ON = (
    "import sakia, sakia.http\n@sakia.function\ndef serve(ctx):\n    sakia.http.pass_on(ctx)\n"
)
CLAIMS = {
    "Forwarded": "for=192.0.2.1",
    "X-Real-IP": "192.0.2.1",
    "X_Real_IP": "192.0.2.1",
    "True-Client-IP": "192.0.2.1",
    "X-Forwarded-For": "192.0.2.1, 192.0.2.2, 10.1.1.1",
    "X_Forwarded_For": "192.0.2.1",
    "X-Forwarded-Host": "shop.test",
    "X-Forwarded-Port": "443",
    "X-Forwarded-Proto": "https",
    "X-Original-URL": "/admin",
}


def in_front_of(url):
    return route_app("a", "a.py", PASS_ON, "/routed", top=f'origin = "{url}"')


def claims_in(answer):
    usual = ("host", "via", "accept-encoding")
    return {name: value for name, value in answer.json()["headers"] if name not in usual}


class Routes(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.origin = cls.enterClassContext(origin())
        config = '[edge]\nbody_size = "1MiB"\n[sandbox]\nnetwork = ["*"]\nloopback = ["site"]\n'
        cls.server = cls.enterClassContext(edge_server(*allow(cls.origin), config=config))
        files = files_of(APPS / "site", '"ORIGIN"', f'"{cls.origin.url}"\nnetwork = true')
        cls.server.deploy("site", files)

    def visit(self, *arguments, **options):
        return visit(self.server, *arguments, **options)

    def raw(self, line, host="a"):
        head = f"{line} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"
        return exchange(self.server, head.encode())

    def test_a_function_that_reads_a_body_gets_all_of_it(self):
        narrowing = {"Range": "bytes=0-1", "If-Range": '"a"', "Accept-Encoding": "br"}
        conditions = {"If-None-Match": "*", "If-Match": '"a"', "If-Modified-Since": "today"}
        for at in LANGUAGES:
            for method, kept in (("GET", {}), ("PUT", conditions)):
                body = self.visit(f"{at}/shouted/all", method, headers=narrowing | conditions).body
                self.assertIn(b'["accept-encoding", "identity"]', body)
                for name in ("Range", "If-Range", *conditions):
                    self.assertEqual(f'"{name.lower()}"'.encode() in body, name in kept, name)
            self.origin.scripts[f"{at}/shouted"] = scripted(206, body=b"part")
            self.visit(f"{at}/shouted").expect(502)
        streamed = self.visit("/py/stamped/x", headers=narrowing).json()
        self.assertIn(["range", "bytes=0-1"], streamed["headers"])

    def test_a_function_that_reads_a_body_gets_it_decoded(self):
        stacked = ("Content-Encoding: deflate", "Content-Encoding: gzip", "Accept-Ranges: bytes")
        for at in LANGUAGES:
            body = gzip.compress(zlib.compress(b"hi"))
            self.origin.scripts[f"{at}/shouted"] = scripted(200, *stacked, body=body)
            answer = self.visit(f"{at}/shouted").expect(200)
            self.assertEqual(answer.body, b"hi!")
            self.assertFalse(answer.headers["Content-Encoding"] or answer.headers["Accept-Ranges"])
        for coding, body, cause in (
            ("compress", b"secret", "unknown Content-Encoding"),
            ("gzip", gzip.compress(b"secret")[:-3], "not valid"),
            ("gzip", gzip.compress(bytes(2**20 + 1)), "decoded body is larger than the limit"),
        ):
            answer = scripted(200, f"Content-Encoding: {coding}", body=body)
            self.origin.scripts["/py/shouted"] = answer
            self.visit("/py/shouted").expect(502)
            wait_until(lambda words=cause: words in self.server.log(), "it says why", 10)

    def test_a_response_names_no_encoding_that_its_body_lacks(self):
        for at in LANGUAGES:
            for coding in ("gzip", "deflate", "br", "zstd"):
                answer = self.visit(f"{at}/header?name=Content-Encoding&value={coding}")
                self.assertEqual((answer.body, answer.headers["Content-Encoding"]), (b"body", None))
        # Its content is a compressed file, so only fetch can know that it was decoded.
        file = gzip.compress(b"file")
        self.origin.scripts["/file"] = scripted(
            200, "Content-Encoding: gzip", body=gzip.compress(file)
        )
        answer = self.visit(f"/js/fetch?url={self.origin.url}/file").expect(200)
        self.assertEqual((answer.body, answer.headers["Content-Encoding"]), (file, None))

    def test_head_gives_the_length_of_get_or_none(self):
        for at in LANGUAGES:
            for query, length in (("", None), ("?length=5", "5"), ("?length=x", None)):
                headers = self.visit(f"{at}/bodiless{query}", "HEAD").expect(200).headers
                self.assertEqual(headers["Content-Length"], length)
                self.assertIsNone(headers["Transfer-Encoding"])
            self.assertEqual(self.visit(f"{at}/bodiless?length=5").headers["Content-Length"], "0")

    def test_a_visitors_word_on_who_it_is_goes_nowhere(self):
        facts = {
            "x-forwarded-for": "127.0.0.1",
            "x-forwarded-host": f"127.0.0.1:{edge_port(self.server)}",
            "x-forwarded-proto": "http",
        }
        for at in ("/plain", *LANGUAGES):
            self.assertEqual(claims_in(self.visit(f"{at}/other", headers=CLAIMS)), facts)

    def test_what_a_function_does_to_headers_reaches_the_origin(self):
        sent = {"X-Admin": "1", "X_Admin": "1", "X-User": "root", "X_User": "root", "api_key": "k"}
        for at in LANGUAGES:
            seen = self.visit(f"{at}/demote?a='", "POST", b"body", sent).json()
            self.assertEqual((seen["path"], seen["body"]), (f"{at}/demote?a='", "body"))
            own = {k: v for k, v in seen["headers"] if k.replace("_", "-").title() in sent}
            self.assertEqual(own, {"x-user": "guest"})
            self.assertIn(["api_key", "k"], seen["headers"])

    def test_a_rewrite_to_another_host_is_refused(self):
        site = f"http://127.0.0.1:{edge_port(self.server)}"
        for at in LANGUAGES:
            for place in (site, self.origin.url):
                self.assertEqual(self.visit(f"{at}/move?to={place}").json()["path"], "/moved")
            before = self.origin.asked.total()
            for place in ("http://other.test", "http://127.0.0.1:1"):
                self.visit(f"{at}/move?to={place}").expect(502)
            self.assertEqual(self.origin.asked.total(), before)
        wait_until(lambda: "neither this site nor its origin" in self.server.log(), "it says why")

    def test_odd_heads_are_the_visitors_fault(self):
        for line, host, status in (
            ("TRACE /js/other", "a", 405),
            ("GET /js/other", "xn--a", 400),
            ("GET /py/other", "a:65536", 400),
            ("GET /py/other", "1.2.3.256", 400),
            ("GET /py/other", "[:::]", 400),
            ("post /safe/flaky", "a", 400),
            ("OPTIONS *", "a", 204),
            ("GET *", "a", 400),
            ("GET ftp://a/x", "a", 400),
            ("GET http://user@a/x", "a", 400),
            ("GET http:///x", "a", 400),
            ("GET http://a/x", "b c", 400),
            ("GET https://a/x", "a", 421),
        ):
            self.assertEqual(self.raw(line, host)[:12], b"HTTP/1.1 %d" % status, (line, host))

    def test_a_whole_url_names_the_host_and_keeps_its_query(self):
        whole = self.raw("GET HTTP://shop.test?to=/admin", "other.test")
        self.assertIn(b'"path": "/?to=/admin"', whole)
        self.assertIn(b'["x-forwarded-host", "shop.test"]', whole)

    def test_interim_responses_go_on_within_a_limit(self):
        hint, final = scripted(103, "Link: </a.css>"), scripted(200, "Content-Length: 0")
        for path in ("/hints", "/py/hints", "/py/stamped/hints"):
            self.origin.scripts[path] = scripted(100) + hint + final
        wanted = b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\nHTTP/1.1 200 "
        for path in ("/hints", "/py/hints"):
            self.assertEqual(self.raw(f"GET {path}")[: len(wanted)], wanted)
        self.assertRegex(self.raw("GET /py/stamped/hints"), b"^HTTP/1.1 200 ")
        self.assertRegex(exchange(self.server, b"GET /hints HTTP/1.0\r\n\r\n"), b"^HTTP/1.1 200 ")
        self.origin.scripts["/hints"] = hint * 101 + final
        self.assertIn(b"HTTP/1.1 502 ", self.raw("POST /hints"))


class Origins(TestCase):
    def test_no_spelling_of_loopback_is_an_origin_unless_it_is_allowed(self):
        behind, allowed = self.enterContext(origin()), self.enterContext(origin())
        server = self.enterContext(edge_server(*allow(allowed)))
        for host in ("127.0.0.1", "localhost", "127.1", "0x7f000001", "0", "[::ffff:127.0.0.1]"):
            url = f"http://{host}:{behind.server_port}"
            server.deploy("a", in_front_of(url))
            for path in ("/", "/routed"):
                visit(server, path).expect(502)
            wait_until(lambda at=url: f"--allow-origin {at}" in server.log(), "it says how", 10)
        self.assertFalse(behind.asked)
        server.deploy("a", in_front_of(allowed.url))
        visit(server, "/").expect(200)

    def test_the_option_adds_to_the_list(self):
        listed, added = self.enterContext(origin()), self.enterContext(origin())
        config = f'[edge]\norigins = ["{listed.url}"]\n'
        server = self.enterContext(edge_server(*allow(added), config=config))
        for behind in (listed, added):
            server.deploy("a", in_front_of(behind.url))
            visit(server, "/").expect(200)
        self.assert_fails(sakia("serve", "--allow-origin", "localhost"), 2, "must be a URL")

    def test_a_post_is_not_sent_on_a_connection_that_the_origin_may_be_closing(self):
        peers = []

        class Closing(OriginHandler):
            """After 0.5 s of silence it has closed, though the edge has not heard of that yet."""

            served = False

            def handle(self):
                peers.append(self.client_address)
                while select.select([self.connection], [], [], 0.5 if self.served else PATIENCE)[0]:
                    self.served = True
                    self.handle_one_request()
                    if self.close_connection:
                        return
                select.select([self.connection], [], [], PATIENCE)

        behind = self.enterContext(origin(Closing))
        server = self.enterContext(edge_server(*allow(behind)))
        server.deploy("a", in_front_of(behind.url))
        for method, path, size in (("POST", "/", 1), ("POST", "/routed", 1), ("PUT", "/", 10**5)):
            visit(server, "/first").expect(200)
            time.sleep(0.7)
            visit(server, path, method, bytes(size)).expect(200)
        self.assertEqual((behind.asked["/"], behind.asked["/routed"]), (2, 1))
        before = len(peers)
        for _ in range(20):
            visit(server, "/busy", "POST", b"").expect(200)
        self.assertLess(len(peers) - before, 10)


class Proxies(TestCase):
    CONFIG = '[edge]\ntrusted_proxies = ["127.0.0.2", "10.0.0.0/8"]\n'

    def check(self, server):
        proxy = http.client.HTTPConnection(
            "127.0.0.1", edge_port(server), PATIENCE, source_address=("127.0.0.2", 0)
        )
        self.addCleanup(proxy.close)
        wanted = {name.lower(): value for name, value in CLAIMS.items() if "_" not in name}
        wanted["x-forwarded-for"] = "192.0.2.2, 10.1.1.1, 127.0.0.2"
        self.assertEqual(claims_in(visit(server, "/", headers=CLAIMS, connection=proxy)), wanted)
        self.assertNotIn(b"192.0.2", visit(server, "/", headers=CLAIMS).body)

    def test_only_a_trusted_proxy_names_the_visitor(self):
        behind = self.enterContext(origin())
        server = self.enterContext(edge_server(*allow(behind), config=self.CONFIG))
        server.deploy("a", in_front_of(behind.url))
        self.check(server)
        wrong = self.write("wrong.toml", '[edge]\ntrusted_proxies = ["proxy"]\n')
        self.assert_fails(sakia("serve", "--config", wrong), 2, "wrong.toml:2", "not an IP address")

    def test_a_gateway_passes_on_hints_and_lengths_and_no_claims(self):
        behind = self.enterContext(origin())
        roles = ["gateway", "coordinator worker"]
        cluster = self.enterContext(Cluster(roles, *EDGE, *allow(behind), namespaces=False))
        gateway = cluster.nodes[0]
        gateway.deploy("a", in_front_of(behind.url))
        wait_until(lambda: visit(gateway, "/").status == 200, "the gateway knows the route", 30)
        self.assertNotIn(b"192.0.2", visit(gateway, "/routed", headers=CLAIMS).expect(200).body)
        behind.scripts["/?a"] = scripted(103) + scripted(200)
        head = b"HEAD http://a?a HTTP/1.1\r\nHost: b\r\nConnection: close\r\n\r\n"
        whole = exchange(gateway, head)
        self.assertRegex(whole, b"(?s)^HTTP/1.1 103 .*HTTP/1.1 200 ")
        self.assertNotIn(b"Content-Length", whole)
