"""Routes in three languages, and the proxy behind them, in sandboxes."""

import functools
import http.client
import re
import signal
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from urllib.parse import urlencode

from edge_support import (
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
from server_support import Server
from support import APPS, PATIENCE, ROOT, TestCase, environment, sakia, wait_until

LANGUAGES = ("cpp", "py", "js")
ECHO = "import sakia\n@sakia.function\ndef serve(ctx):\n    ctx.reply({!r})\n"


class Routes(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.origin = cls.enterClassContext(origin())
        config = '[edge]\nbody_size = "1MiB"\n'
        cls.server = cls.enterClassContext(edge_server(*allow(cls.origin), config=config))
        cls.server.deploy("site", files_of(APPS / "site", "ORIGIN", cls.origin.url))
        cls.site = f"http://127.0.0.1:{edge_port(cls.server)}"

    def visit(self, *arguments, **options):
        return visit(self.server, *arguments, **options)

    def each_language(self, check):
        for language in LANGUAGES:
            with self.subTest(language):
                check(f"/{language}")

    def test_a_function_answers(self):
        def check(at):
            body = "é" * 100_000
            answer = self.visit(
                f"{at}/echo/a%20b?q=x+%C3%A9", "POST", body.encode(), {"Cookie": "a=1; b=two"}
            )
            self.assertEqual(
                answer.expect(201).body.decode(), f"POST {self.site}{at}/echo/a%20b x é two {body}"
            )
            self.assertEqual(answer.headers.get_all("Set-Cookie"), ["a=1", "b=2"])

        self.each_language(check)

    def test_a_function_passes_a_request_on_as_it_came(self):
        def check(at):
            seen = self.visit(f"{at}/other?a=b", "POST", iter([b"in ", b"chunks"])).json()
            self.assertEqual(
                (seen["method"], seen["path"], seen["body"]),
                ("POST", f"{at}/other?a=b", "in chunks"),
            )

        self.each_language(check)

    def test_a_function_rewrites_a_request(self):
        def check(at):
            seen = self.visit(f"{at}/rewrite?value=v", "POST", b"old").json()
            self.assertEqual(
                (seen["method"], seen["path"], seen["body"]),
                ("PUT", "/rewritten?value=v", "new body"),
            )
            self.assertIn(["x-added", "v"], seen["headers"])

        self.each_language(check)

    def test_a_function_changes_the_origins_head_or_body(self):
        def check(at):
            body = b"x" * 3_000_000
            self.origin.scripts[f"{at}/stamped"] = scripted(
                404, "Set-Cookie: a", "Set-Cookie: b", body=body
            )
            answer = self.visit(f"{at}/stamped").expect(404)
            self.assertEqual((answer.headers["X-Stamp"], answer.body), (f"404 {at}/stamped", body))
            self.assertEqual(answer.headers.get_all("Set-Cookie"), ["a", "b"])

            self.origin.scripts[f"{at}/shouted"] = scripted(200, "Content-Length: 2", body=b"hi")
            self.assertEqual(self.visit(f"{at}/shouted").expect(200).body, b"hi!")
            self.assertEqual(self.visit(f"{at}/shouted", "HEAD").headers["Content-Length"], "3")
            self.origin.scripts[f"{at}/shouted"] = scripted(200, body=body)
            self.visit(f"{at}/shouted").expect(502)

        self.each_language(check)
        self.assertIn("larger than the limit of 1 MiB", self.server.log())

    def test_a_function_starts_a_durable_workflow_once_for_its_key(self):
        for language in LANGUAGES * 2:
            self.visit(f"/{language}/start", "POST", b"order").expect(202)
        listed = self.server.get("/v1/requests", app="site", limit=1000)["requests"]
        started = [one for one in listed if one["entry"] == "remember"]
        self.assertTrue(all(one["durable"] for one in started))
        results = sorted(self.server.result(one["id"]).body for one in started)
        self.assertEqual(results, [b"cpp: order", b"js: order", b"py: order"])

    def test_a_header_cannot_split_a_response_or_a_request(self):
        evils = ["a\r\nX-Evil: 1", "a\nX-Evil: 1", "a\rb", "a\r\n\r\nHTTP/1.1 200 OK", "a\0b"]

        def check(at):
            queries = [{"name": "X-Fine", "value": evil} for evil in evils]
            queries += [{"name": name, "value": "1"} for name in (*evils, "X-Evil: 1", "")]
            targets = [f"{at}/header?{urlencode(query)}" for query in queries]
            targets += [f"{at}/rewrite?{urlencode({'value': evil})}" for evil in evils]
            before = self.origin.asked.total()
            for target in targets:
                whole = exchange(self.server, f"GET {target} HTTP/1.0\r\n\r\n".encode())
                self.assertRegex(whole, b"^HTTP/1.1 50[02] ", target)
                self.assertNotIn(b"X-Evil", whole)
            self.assertEqual(self.origin.asked.total(), before)
            for name, value in (("Content-Length", "1"), ("Transfer-Encoding", "chunked")):
                answer = self.visit(f"{at}/header?name={name}&value={value}")
                self.assertEqual(
                    (answer.body, answer.headers.get_all("Content-Length")), (b"body", ["4"])
                )

        self.each_language(check)
        self.assertIn('the header X-Fine cannot hold "a', self.server.log())

    def test_only_an_idempotent_request_is_tried_again(self):
        def check(at):
            self.assertEqual(self.visit(f"{at}/flaky").expect(200).body, b"second try")
            failed = self.visit(f"{at}/flaky", "POST").expect(500)
            self.assertNotIn(b"secret", failed.body)
            request = self.server.get(f"/v1/requests/{failed.headers['Sakia-Request-Id']}")
            self.assertEqual(len(request["attempts"]), 1)
            self.assertIn("a secret cause", request["error"])

        self.each_language(check)
        self.assertEqual(self.visit("/safe/flaky", "POST").expect(200).body, b"second try")

    def test_the_edge_has_no_api(self):
        answer = self.visit("/v1/status", headers={"Authorization": f"Bearer {self.server.token}"})
        self.assertEqual(answer.json()["path"], "/v1/status")

    def test_no_spelling_of_a_path_gets_past_its_route(self):
        for path in (
            "/py/x/../flaky",
            "//py///flaky/",
            "/p%79/flaky",
            "/x/%2e%2E/py/flaky",
            "/PY/flaky",
        ):
            self.assertEqual(self.visit(path).body, b"second try", path)
        for path in (
            "/py%2Fflaky",
            "/py;x/flaky",
            "/x/..%2fpy/flaky",
            "/py%5cflaky",
            "/a%",
            "/a%00",
        ):
            self.visit(path).expect(400)

    def test_a_function_takes_a_body_up_to_the_limit_and_the_origin_any(self):
        body = b"x" * (2**20 + 1)
        self.visit("/cpp/other", "POST", body[1:]).expect(200)
        for too_large in (body, iter([body])):
            self.visit("/cpp/other", "POST", too_large).expect(413)
        for large in (body, iter([body])):
            self.assertEqual(self.visit("/upload", "POST", large).json()["body"], body.decode())

    def test_hop_by_hop_headers_stop_here_and_the_visitor_is_named(self):
        headers = {"Connection": "X-Hop", "X-Hop": "1", "TE": "trailers", "Upgrade": "h2c"}
        headers |= {"X-End": "2", "X-Forwarded-For": "10.0.0.1", "X-Forwarded-Proto": "https"}
        for path in ("/plain", "/py/other"):
            seen = dict(self.visit(path, headers=headers | {"Host": "Shop.test"}).json()["headers"])
            wanted = {
                "host": self.origin.url.removeprefix("http://"),
                "accept-encoding": "identity",
            }
            wanted |= {"x-end": "2", "x-forwarded-for": "127.0.0.1", "via": "1.1 sakia"}
            self.assertEqual(
                seen, wanted | {"x-forwarded-host": "Shop.test", "x-forwarded-proto": "http"}
            )

        fields = ("Connection: X-Hop, close", "X-Hop: 1", "Keep-Alive: timeout=1", "Set-Cookie: a")
        fields += (
            "Set-Cookie: b",
            f"Location: {self.origin.url}/there",
            "Transfer-Encoding: chunked",
        )
        self.origin.scripts["/hops"] = scripted(
            302, *fields, body=b"1\r\na\r\n1\r\nb\r\n0\r\nT: 1\r\n\r\n"
        )
        answer = self.visit("/hops").expect(302)
        self.assertEqual((answer.body, answer.headers["Location"]), (b"ab", f"{self.site}/there"))
        self.assertEqual(
            answer.headers.keys(),
            ["Date", "Set-Cookie", "Set-Cookie", "Location", "Transfer-Encoding"],
        )

    def test_answers_with_no_body_keep_the_connection_in_step(self):
        self.origin.scripts["/same"] = scripted(304, "Content-Length: 50")
        heads = [
            "HEAD /plain",
            "HEAD /js/flaky",
            "HEAD /js/stamped/x",
            "HEAD /py/shouted/x",
            "GET /same",
        ]
        request = "".join(f"{head} HTTP/1.1\r\nHost: a\r\n\r\n" for head in heads)
        whole = exchange(self.server, request.encode() + b"GET /py/flaky HTTP/1.0\r\n\r\n")
        *answers, body = whole.split(b"\r\n\r\n")
        self.assertEqual(
            [one[:12] for one in answers],
            [b"HTTP/1.1 %d" % n for n in (200, 200, 200, 200, 304, 200)],
        )
        self.assertRegex(answers[0], rb"Content-Length: [1-9]\d+")
        self.assertIn(b"Content-Length: 10", answers[1])
        self.assertEqual(body, b"second try")

    def test_an_origin_that_hangs_up_is_asked_again_only_if_that_is_harmless(self):
        for method, tries in (("GET", 3), ("POST", 1)):
            self.origin.scripts[f"/{method}"] = lambda _: []
            self.visit(f"/{method}", method).expect(502)
            self.assertEqual(self.origin.asked[f"/{method}"], tries)

    def test_a_response_that_is_cut_short_does_not_look_whole(self):
        self.origin.scripts["/cut"] = scripted(
            200, "Transfer-Encoding: chunked", body=b"1\r\na\r\n"
        )
        with self.assertRaises((http.client.HTTPException, ConnectionError)):
            self.visit("/cut")

    def test_a_gigabyte_streams_through_in_constant_memory(self):
        def peak():
            status = Path(f"/proc/{self.server.process.pid}/status").read_text()
            return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024

        piece = b"x" * 1_000_000
        head = scripted(200, "Content-Length: 1000000000")
        self.origin.scripts["/cpp/stamped/large"] = lambda _: [head, *[piece] * 1000]
        before, size = peak(), 0
        connection = http.client.HTTPConnection("127.0.0.1", edge_port(self.server))
        self.addCleanup(connection.close)
        connection.request("GET", "/cpp/stamped/large")
        response = connection.getresponse()
        while part := response.read(1 << 20):
            size += len(part)
        self.assertEqual(size, 10**9)
        self.assertLess(peak() - before, 8_000_000)


class Sites(TestCase):
    def test_hosts_methods_and_paths_pick_the_app(self):
        server = self.enterContext(edge_server())
        server.deploy("any", route_app("any", "a.py", ECHO.format("any"), "/a/*"))
        server.deploy(
            "shop",
            route_app("shop", "a.py", ECHO.format("shop"), "/*", top='hosts = ["*.shop.test"]'),
        )
        posts = route_app("posts", "a.py", ECHO.format("posts"), "/a/b")
        server.deploy("posts", posts | {"sakia.toml": posts["sakia.toml"] + 'methods = ["POST"]\n'})

        self.assertEqual(visit(server, "/a/b").body, b"any")
        self.assertEqual(visit(server, "/a/b", "POST").body, b"posts")
        self.assertEqual(visit(server, "/a/b", headers={"Host": "WWW.shop.test.:80"}).body, b"shop")
        self.assertEqual(visit(server, "/v1/status").expect(404).body, b"404 Not Found\n")
        clash = server.upload("late", route_app("late", "a.py", ECHO.format(""), "/a/*"))
        self.assertIn('the app "any" already has a route', clash.expect(409).json()["detail"])

        server.stop()
        server.start()
        server.request("DELETE", "/v1/apps/any").expect(204)
        self.assertEqual(visit(server, "/a/b").expect(405).headers["Allow"], "POST")
        visit(server, "/a/c").expect(404)

    def test_wrong_routes_are_named_with_their_line(self):
        for route, words in (
            ('path = "hello"', 'must start with "/"'),
            ('path = "/a*"', '"*" only as the whole'),
            ('path = "/{id}"', "/users/:id"),
            ('host = "https://a.test"\npath = "/"', "no scheme or port"),
            ('methods = ["GET POST"]\npath = "/"', "write a list"),
            ('on_response = "f"\npath = "/"', 'has no "origin"'),
        ):
            self.write(
                "sakia.toml", f'name = "a"\nsource = "a.js"\n[[routes]]\n{route}\nrun = "f"\n'
            )
            self.assert_fails(sakia("check", self.folder), 2, "sakia.toml:4", words)

    def certify(self, name, alternative):
        files = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        command = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ed25519",
            "-nodes",
            "-subj",
            f"/CN={name}",
        ]
        command += [
            "-addext",
            f"subjectAltName={alternative}",
            "-out",
            files[0],
            "-keyout",
            files[1],
        ]
        subprocess.run(command, check=True, capture_output=True)
        return files

    def test_tls_ends_here_with_each_hosts_certificate_and_begins_again_to_the_origin(self):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*self.certify("origin", "IP:127.0.0.1"))
        behind = self.enterContext(origin(tls=tls))
        config = (
            f'[edge]\ntls_listen = "127.0.0.1:0"\norigin_ca_file = "{self.folder}/origin.pem"\n'
        )
        for host in ("a.test", "b.test"):
            certificate, key = self.certify(host, f"DNS:{host}")
            config += f'[[edge.certificates]]\ncertificate = "{certificate}"\nkey = "{key}"\n'
        other = behind.url.replace("127.0.0.1", "localhost")
        server = self.enterContext(edge_server(*allow(behind, other), config=config))
        server.deploy(
            "a", route_app("a", "a.py", ECHO.format(""), "/a", top=f'origin = "{behind.url}"')
        )

        for host in ("a.test", "b.test"):
            trust = ssl.create_default_context(cafile=self.folder / f"{host}.pem")
            connection = http.client.HTTPConnection(host)
            self.addCleanup(connection.close)
            plain = socket.create_connection(("127.0.0.1", edge_port(server, "https")), PATIENCE)
            connection.sock = trust.wrap_socket(plain, server_hostname=host)
            seen = visit(server, "/", connection=connection).json()
            self.assertIn(["x-forwarded-proto", "https"], seen["headers"])

        # Its certificate is not for that name.
        server.deploy("a", route_app("a", "a.py", ECHO.format(""), "/a", top=f'origin = "{other}"'))
        visit(server, "/").expect(502)

    def test_an_app_has_its_share_of_connections_and_of_time(self):
        behind = self.enterContext(origin())
        release = threading.Event()
        self.addCleanup(release.set)
        behind.scripts["/held"] = lambda _: [release.wait(PATIENCE) and b""]
        server = self.enterContext(edge_server(*allow(behind), config='[edge]\ntimeout = "2s"\n'))
        top = f'origin = "{behind.url}"\nlimits.connections = 2'
        server.deploy("a", route_app("a", "a.py", ECHO.format(""), "/a", top=top))
        server.deploy("b", route_app("b", "a.py", ECHO.format("b"), "/b"))
        with ThreadPoolExecutor() as pool:
            held = [pool.submit(visit, server, "/held") for _ in range(2)]
            wait_until(lambda: behind.asked["/held"] == 2, "the origin has both")
            self.assertEqual(visit(server, "/a").expect(503).headers["Retry-After"], "1")
            self.assertEqual(visit(server, "/b").body, b"b")
            self.assertEqual([one.result().status for one in held], [504, 504])
        for _ in range(20):
            visit(server, "/free").expect(200)

    def test_visitors_at_once_all_pass_an_origins_dead_address(self):
        if {one[4][0] for one in socket.getaddrinfo("localhost", 1)} != {"127.0.0.1", "::1"}:
            self.skipTest("localhost does not have two addresses")
        behind = self.enterContext(origin(host="::1"))
        url = f"http://localhost:{behind.server_port}"
        top = f'origin = "{url}"'
        server = self.enterContext(edge_server(*allow(url)))
        server.deploy("a", route_app("a", "a.py", ECHO.format(""), "/a", top=top))
        address = ("127.0.0.1", edge_port(server))
        server.process.send_signal(signal.SIGSTOP)
        crowd = [self.enterContext(socket.create_connection(address, PATIENCE)) for _ in range(16)]
        for visitor in crowd:
            visitor.sendall(b"GET / HTTP/1.0\r\n\r\n")
        server.process.send_signal(signal.SIGCONT)
        self.assertEqual({visitor.recv(12) for visitor in crowd}, {b"HTTP/1.1 200"})

    def test_redirects_leave_the_origins_prefix_out(self):
        behind = self.enterContext(origin())
        server = self.enterContext(edge_server(*allow(behind)))
        top = f'origin = "{behind.url}/pre"'
        server.deploy("a", route_app("a", "a.py", ECHO.format(""), "/a", top=top))
        site = f"http://127.0.0.1:{edge_port(server)}"
        for given, wanted in [
            ("/pre/docs/", f"{site}/docs/"),
            (f"{behind.url}/pre?x=1", f"{site}?x=1"),
            ("/prefix", "/prefix"),
            ("docs/", "docs/"),
        ]:
            behind.scripts["/pre/docs"] = scripted(301, f"Location: {given}")
            self.assertEqual(visit(server, "/docs").expect(301).headers["Location"], wanted)

    def test_an_origin_must_be_allowed_and_must_not_lead_back(self):
        behind = self.enterContext(origin())
        server = self.enterContext(edge_server(config='[edge]\norigins = ["http://localhost:1"]\n'))
        server.deploy(
            "a", route_app("a", "a.py", ECHO.format(""), "/a", top=f'origin = "{behind.url}"')
        )
        visit(server, "/").expect(502)
        self.assertFalse(behind.asked)

        holder = self.enterContext(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{holder.getsockname()[1]}"
        server = self.enterContext(Server("--edge-listen", place, *allow(f"http://{place}")))
        top = f'origin = "http://{place}"'
        server.deploy("a", route_app("a", "a.py", ECHO.format(""), "/a", top=top))
        visit(server, "/").expect(508)

    def test_the_storefront_example(self):
        example = ROOT / "examples/storefront"

        class Files(SimpleHTTPRequestHandler):
            def log_message(self, *_):
                pass

        behind = self.enterContext(origin(functools.partial(Files, directory=example / "site")))
        server = self.enterContext(edge_server(*allow(behind)))
        server.deploy("storefront", files_of(example, "http://127.0.0.1:8000", behind.url))

        moved = visit(server, "/", headers={"Cookie": "a=b; language=de"}).expect(302)
        self.assertIn(b"Hallo", visit(server, moved.headers["Location"]).body)
        page = visit(server, "/en/", headers={"Cookie": "name=<b>$&"}).body
        self.assertIn(b"Hello, &#60;b&#62;$&#38;<", page)
        for secret, status in (("change me", 200), ("wrong", 401)):
            command = ["node", example / "token.js", "ada"]
            token = subprocess.check_output(
                command, env=environment({"TOKEN_SECRET": secret}), text=True
            )
            visit(server, "/members/", headers={"Authorization": f"Bearer {token.strip()}"}).expect(
                status
            )
        visit(server, "/members/index.html").expect(401)
