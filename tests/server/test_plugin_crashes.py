"""A plug-in that crashes the server does not do so at every start."""

import contextlib
import resource

from server_support import Server
from support import APPS, PATIENCE, TestCase

TYPES = ("own", "shared", "actor")
MANIFEST = 'name = "app"\nsource = "app.py"\nentry = "echo"\nfunctions.echo = {}\n'
TRIGGERS = "".join(
    f"[buckets.{name}]\n"
    f'[[triggers]]\nbucket = "{name}"\nkind = "custom"\ntype = "{name}"\nrun = "echo"\n'
    for name in TYPES
)
CODE = "import sakia\n@sakia.function\ndef echo(ctx): ctx.reply(ctx.input())\n"


class PluginCrashes(TestCase):
    def setUp(self):
        super().setUp()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        env = {"CRASH_WHILE": f"{self.folder}/"}
        self.server = self.enterContext(Server("--plugin", APPS / "crashing_plugin.cpp", env=env))
        self.server.deploy("app", {"sakia.toml": MANIFEST + TRIGGERS, "app.py": CODE})
        self.server.deploy("plain", {"sakia.toml": MANIFEST, "app.py": CODE})

    def put(self, bucket, key, **query):
        path = f"/v1/apps/app/buckets/{bucket}"
        answer = self.server.request("POST", path, b"text", query={"key": key, **query})
        return answer.expect(202).json()["id"]

    def outlast(self, crashes):
        """The server ends so many times, and then stays up."""
        for _ in range(crashes):
            self.assertNotEqual(self.server.process.wait(PATIENCE), 0)
            with contextlib.suppress(AssertionError, OSError):
                self.server.start()
        self.assertEqual(self.server.call("plain", b"up").body, b"up")

    def test_the_request_fails_with_the_cause_and_others_go_on(self):
        bystander = self.put("actor", "fine", delay="3s")
        for bucket, key, crashes, cause in [
            ("actor", "segv", 1, "SIGSEGV"),
            ("actor", "later", 1, "SIGABRT"),
            ("actor", "exit", 2, "an exit"),
            ("own", "abort", 1, "SIGABRT"),
            ("shared", "segv", 2, "SIGSEGV"),
        ]:
            with self.subTest(bucket=bucket, key=key):
                request = self.put(bucket, key, delay="300ms")
                self.outlast(crashes)
                error = self.server.result(request).expect(500).json()["detail"]
                for words in ("crashed the server", bucket, cause):
                    self.assertIn(words, error)
                self.server.result(self.put(bucket, "fine")).expect(200)
        self.assertEqual(self.server.result(bystander).body, b"text")

    def test_a_crash_as_it_loads_stops_only_the_apps_that_use_it(self):
        request = self.put("own", "fine", delay="1h")
        for when, words in [("made", "as it was made"), ("loaded", "as it loaded")]:
            with self.subTest(when):
                self.server.kill()
                self.write(when, "")
                with self.assertRaisesRegex(AssertionError, "ended with -6"):
                    self.server.start()
                for _ in range(len(TYPES)):
                    with contextlib.suppress(AssertionError):
                        self.server.start()
                        break
                self.assertEqual(self.server.call("plain", b"up").body, b"up")
                self.assertIn(words, self.server.get("/v1/apps/app")["error"])
                self.assertIn(words, self.server.get(f"/v1/requests/{request}")["waits"][0]["text"])
