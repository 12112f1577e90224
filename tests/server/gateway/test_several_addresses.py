"""The command and the Python client, given several gateways of which some die or freeze."""

import select
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from client_support import WORKSHOP
from cluster_support import Cluster
from server_support import Server
from support import PATIENCE, ROOT, TestCase, sakia, wait_until

sys.path.insert(0, str(ROOT / "sdk/python"))
from sakia import Client, Error, UsageError

TALKER = {
    "sakia.toml": 'name = "talker"\nsource = "app.py"\nentry = "talk"\nfunctions.talk = {}',
    "app.py": """
        import time, sakia
        from pathlib import Path
        @sakia.function
        def talk(ctx):
            ctx.publish("before\\n")
            print("said before", ctx.input().text(), flush=True)
            while not Path(ctx.input().text()).exists():
                time.sleep(0.01)
            ctx.publish("after\\n")
            print("said after", ctx.input().text(), flush=True)
            ctx.reply("done")
        """,
}


def read_until(process, end):
    text = b""
    while end not in text:
        assert select.select([process.stdout], [], [], PATIENCE)[0], text
        piece = process.stdout.raw.read(65536)
        assert piece, text + process.stderr.read()
        text += piece
    return text


class AddressesCase(TestCase):
    def stand_in(self, status):
        """It answers /healthz, and any other call with that status, or with None hangs up.

        Gives its URL, and the method and token of each of those other calls.
        """
        calls = []

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                is_probe = self.path == "/healthz"
                if not is_probe or self.headers["Authorization"]:
                    calls.append((self.command, self.headers["Authorization"]))
                if is_probe or status:
                    self.send_response(200 if is_probe else status)
                    if status in (429, 503):
                        self.send_header("Retry-After", "1")
                    self.end_headers()
                    self.wfile.write(b"no JSON" if status == 502 else b'{"detail": "not now"}')

            do_GET = do_DELETE = answer

            def log_message(self, *_):
                pass

        listener = self.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
        self.addCleanup(listener.shutdown)
        return f"http://127.0.0.1:{listener.server_port}", calls

    def closed_url(self):
        unused = self.enterContext(socket.socket())
        unused.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{unused.getsockname()[1]}"


class ClusterTest(AddressesCase):
    @classmethod
    def setUpClass(cls):
        roles = ["gateway", "gateway", "coordinator worker"]
        cluster = Cluster(roles, "--executors", 4, shared=cls.share_folders(), namespaces=False)
        cls.first, cls.second, cls.worker = cls.enterClassContext(cluster).nodes
        cls.second.deploy("talker", TALKER)

    def setUp(self):
        super().setUp()
        self.addCleanup(self.restart_first)
        self.urls = [self.first.url, self.second.url]
        self.env = {"SAKIA_SERVER": ",".join(self.urls), "SAKIA_TOKEN": self.first.token}
        self.client = self.enterContext(Client(self.urls, token=self.first.token))

    def restart_first(self):
        self.first.kill()
        self.first.start()

    def assert_waits_go_on(self, fault):
        gate = self.folder / "gate"
        self.addCleanup(gate.touch)
        logs = self.start("logs", "--follow", "--app", "talker", env=self.env)
        call = self.start("call", "talker", "--text", gate, "--follow", env=self.env)
        events = read_until(call, b"before\n")
        lines = read_until(logs, f"said before {gate}".encode())
        (running,) = self.second.get("/v1/requests", state="running")["requests"]
        result = self.start("result", running["id"], env=self.env)
        request = self.client.request(running["id"])
        self.assertFalse(request.wait(0))
        waiting = self.enterContext(ThreadPoolExecutor()).submit(request.result)

        fault()
        gate.touch()
        self.assertEqual(events + call.communicate(timeout=PATIENCE)[0], b"before\nafter\ndone")
        self.assertEqual(result.communicate(timeout=PATIENCE)[0], b"done")
        self.assertEqual((call.returncode, result.returncode), (0, 0))
        self.assertEqual(waiting.result(PATIENCE).text(), "done")
        lines += read_until(logs, f"said after {gate}".encode())
        self.assertEqual(lines.count(bytes(gate)), 2)
        self.assertEqual(self.client.status()["version"], self.second.get("/v1/status")["version"])

    def test_waits_logs_and_events_outlast_a_killed_gateway(self):
        self.assert_waits_go_on(self.first.kill)

    def test_waits_logs_and_events_outlast_a_frozen_gateway(self):
        self.assert_waits_go_on(self.first.freeze)

    def test_calls_pass_a_frozen_gateway_by_and_count_once(self):
        for name in ("workshop", "one", "two"):
            self.second.deploy(name, WORKSHOP)
        large = self.write("large", bytes(20_000_000))  # The frozen one's socket takes only a part.

        def client():
            return self.enterContext(Client(self.urls, token=self.first.token))

        self.first.freeze()
        with ThreadPoolExecutor(4) as pool:
            commands = [
                pool.submit(sakia, *words, env=self.env)
                for words in (("call", "workshop", "--input", large), ("delete", "one"))
            ]
            call = pool.submit(client().app("workshop").call, large)
            deletion = pool.submit(client().app("two").delete)
        self.assert_prints(commands[0].result(), large.read_bytes())
        self.assertEqual(commands[1].result().returncode, 0, commands[1].result().stderr)
        self.assertEqual(len(call.result().text()), 20_000_000)
        deletion.result()
        self.assertEqual(
            {app["name"] for app in self.second.get("/v1/apps")["apps"]}, {"talker", "workshop"}
        )
        self.assertEqual(len(self.second.get("/v1/requests", app="workshop")["requests"]), 2)

    def test_each_address_is_named_with_its_cause(self):
        self.first.kill()
        urls = [self.first.url, self.worker.url, self.closed_url()]
        done = sakia("apps", "--server", ", ".join(urls), env=self.env)
        with self.assertRaises(Error) as caught:
            Client(urls, token=self.first.token, patience=0).apps()
        self.assert_fails(done, 1)
        for message in (done.stderr.decode(), str(caught.exception)):
            lines = message.splitlines()[-3:]
            for line, url, cause in zip(
                lines, urls, ("refused", "no gateway", "refused"), strict=True
            ):
                self.assertIn(url, line)
                self.assertIn(cause, line)


class RulesTest(AddressesCase):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(Server(token=None))

    def command(self, other, *words):
        place = ("--server", f"{other},{self.server.url}", "--data-dir", self.server.data)
        return sakia(*words, *place)

    def client(self, other, **options):
        urls = f"{other},{self.server.url}"
        return self.enterContext(Client(urls, data_dir=self.server.data, **options))

    def test_a_folders_token_goes_only_to_its_server_and_a_client_stays_there(self):
        for status in (401, 421, 502, 503, None):
            with self.subTest(status):
                other, calls = self.stand_in(status)
                done = self.command(other, "status")
                self.assertIn(self.server.url.encode(), done.stdout, done.stderr)
                client = self.client(other)
                self.assertEqual(client.apps() + client.apps(), [])
                self.assertEqual(calls, [("GET", None)] * 2)

    def test_a_call_that_may_have_arrived_is_not_repeated_elsewhere(self):
        self.server.deploy("kept", WORKSHOP)
        self.addCleanup(self.server.request, "DELETE", "/v1/apps/kept")
        for status in (None, 502):
            with self.subTest(status):
                other, calls = self.stand_in(status)
                self.assert_fails(self.command(other, "delete", "kept"), 1, other, "took effect")
                with self.assertRaisesRegex(Error, "took effect"):
                    self.client(other).app("kept").delete()
                self.assertEqual(calls, [("DELETE", None)] * 2)
                self.server.get("/v1/apps/kept")

    def test_an_overloaded_app_is_not_asked_at_every_address(self):
        other, calls = self.stand_in(429)
        with self.assertRaisesRegex(Error, "not now"):
            self.client(other, patience=0).apps()
        place = ("--server", f"{other},{self.server.url}", "--data-dir", self.server.data)
        self.start("apps", *place)
        wait_until(lambda: len(calls) >= 3, "the command asks there again")

    def test_a_token_that_all_refuse_is_a_wrong_call(self):
        other, _ = self.stand_in(401)
        self.assert_fails(self.command(other, "apps", "--token", "x"), 2, other, self.server.url)
        with self.assertRaisesRegex(UsageError, f"(?s){other}.*{self.server.url}"):
            self.client(other, token="x").apps()

    def test_malformed_lists(self):
        url = self.closed_url()
        for text, words in {
            f"{url},": "not of the form",
            f",{url}": "not of the form",
            f"{url},ftp://127.0.0.1:1": "ftp:",
            f"http://me:hidden,too@{url.removeprefix('http://')}": "the server's address",
            ",".join([url] * 101): "at most 100",
        }.items():
            with self.subTest(text[:60]):
                done = sakia("apps", "--server", text)
                self.assert_fails(done, 2, words)
                with self.assertRaisesRegex(UsageError, words) as caught:
                    Client(text)
                self.assertNotIn("hidden", f"{done.stderr}{caught.exception}")
        with self.assertRaisesRegex(UsageError, "b.invalid:7254 would get the token without TLS"):
            Client("https://a.invalid:7254,b.invalid:7254")
