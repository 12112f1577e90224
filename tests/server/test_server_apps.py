"""A server's apps: deploys, versions, pauses, deletions and restarts."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from server_support import OBJECTS, Server, pack_objects
from support import APPS, TestCase, sakia, wait_until

MANIFEST = """
    name = "app"
    source = "app.py"
    entry = "greet"

    [functions.greet]
    [functions.hold]
    sends = ["go"]
    [functions.send]
    sends = ["work"]
    [functions.scribble]
    [functions.remember]
    sends = ["memory"]

    [buckets.go]
    external = true

    [[triggers]]
    bucket = "go"
    kind = "by_set"
    keys = ["", "held"]
    run = "greet"

    [[triggers]]
    bucket = "work"
    kind = "immediate"
    run = "greet"
"""
CODE = """
    import os, pathlib, sakia

    @sakia.function
    def greet(ctx):
        ctx.reply(pathlib.Path("data/word.txt").read_text() + ctx.input().text())

    @sakia.function
    def hold(ctx):
        ctx.send("go", "", key="held")

    @sakia.function
    def send(ctx):
        ctx.send("work", ctx.input())

    @sakia.function
    def scribble(ctx):
        pathlib.Path("data/word.txt").write_text("scribbled")
        ctx.reply(os.environ.get("SAKIA_TOKEN", "no token"))

    @sakia.function
    def remember(ctx):
        ctx.reply(ctx.load("memory", "k") or "nothing")
        ctx.send("memory", ctx.input(), key="k", persist=True)
"""
KEY = {"Idempotency-Key": "key"}


def files(word):
    return {"sakia.toml": MANIFEST, "app.py": CODE, "data/word.txt": word}


def release(server, request, body=b"!"):
    server.request("POST", f"/v1/requests/{request}/buckets/go", body).expect(204)
    return server.result(request).expect(200).body


def versions_on_disk(server):
    return sorted((server.data / "versions").glob("*"))


def record_count(server):
    with closing(sqlite3.connect(server.data / "objects.sqlite")) as database:
        tables = ("records WHERE key != x'74'", "pieces", "objects")  # All but the clock's.
        return sum(database.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in tables)


class Apps(TestCase):
    def setUp(self):
        super().setUp()
        self.server = self.enterContext(Server("--executors", 2, shared=self.folder))

    def restart(self):
        self.server.kill()
        self.server.start()

    def patch(self, path, paused):
        return self.server.request("PATCH", path, {"paused": paused}).expect(200).json()

    def states(self):
        return [t["state"] for t in self.server.get("/v1/apps/app/triggers")["triggers"]]

    def test_a_refused_upload_leaves_nothing(self):
        server = self.server
        version = server.deploy("app", files("one"))["version"]
        before = versions_on_disk(server)
        outside = self.write("outside.py", CODE)
        deep = "x = " + ("{" + "a." * 900 + "a = ") * 250 + "1" + "}" * 250
        cases = [
            ({path: "x"}, "within the app")
            for path in ("../x", "data/../../x", str(self.folder / "x"), "", "a//b", "a/", "./a")
        ] + [
            ({"a\0b": "x"}, "NUL"),
            ({"data": "x"}, "both a file and a folder"),
            ({"n" * 256: "x"}, "255 bytes"),
            ({"d/" * 600 + "f": "x"}, "1024 bytes"),
            ({"sakia.toml": deep}, "dots"),
            ({"sakia.toml": MANIFEST.replace("entry", "entri")}, "sakia.toml:4: "),
            ({"sakia.toml": MANIFEST.replace("app.py", str(outside))}, "outside the app"),
            ({"sakia.toml": MANIFEST.replace("app.py", "../files/app.py")}, "outside the app"),
            ({"app.py": "raise RuntimeError('no good')"}, "no good"),
            ({"sakia.toml": MANIFEST.replace("app.py", "a.cpp"), "a.cpp": "#error no"}, "a.cpp:1"),
        ]
        for changes, words in cases:
            with self.subTest(next(iter(changes))[:20], words=words):
                detail = server.upload("app", files("two") | changes).expect(400).json()["detail"]
                self.assertIn(words, detail)
                self.assertNotIn(str(server.data), detail)
        self.assertIn(b"sakia.toml", server.upload("new", {"app.py": CODE}).expect(400).body)
        for names, status in ((["sakia.toml"] * 2, 400), (map(str, range(50_001)), 413)):
            body = pack_objects((name, b"") for name in names)
            server.request("PUT", "/v1/apps/app", body, headers={"Content-Type": OBJECTS}).expect(
                status
            )

        self.assertEqual(versions_on_disk(server), before)
        self.assertEqual([*server.folder.rglob("x"), *self.folder.rglob("x")], [])
        self.assertEqual([app["version"] for app in server.get("/v1/apps")["apps"]], [version])
        self.assertEqual(server.call("app").body, b"one")

    def test_a_request_stays_on_its_version_which_then_goes(self):
        server = self.server
        first = server.deploy("app", files("one"))
        self.assertEqual(server.deploy("app", dict(reversed(files("one").items()))), first)
        old = server.submit("app", entry="hold")
        second = server.deploy("app", files("two"))
        self.assertNotEqual(second["version"], first["version"])
        self.restart()
        self.assertEqual(server.call("app").body, b"two")
        self.assertEqual(
            [(v["version"], v["active_requests"]) for v in server.get("/v1/apps/app")["versions"]],
            [(first["version"], 1), (second["version"], 0)],
        )
        self.assertEqual(release(server, old), b"one!")
        wait_until(lambda: len(server.get("/v1/apps/app")["versions"]) == 1, "one has retired")
        self.assertEqual(len(versions_on_disk(server)), 2)  # With the one to roll back to.
        self.assertEqual(server.deploy("app", files("one"))["version"], first["version"])
        self.assertEqual(server.call("app").body, b"one")

    def test_without_a_sandbox_functions_change_only_a_copy_and_get_no_token(self):
        self.server = self.enterContext(Server(env={"SAKIA_SANDBOX": "off"}))
        self.server.deploy("app", files("one"))
        self.assertEqual(self.server.call("app", entry="scribble").body, b"no token")
        self.assertEqual(self.server.call("app").body, b"scribbled")
        self.restart()
        self.assertEqual(self.server.call("app").body, b"one")

    def test_pauses_and_deletions_survive_restarts(self):
        server = self.server
        server.deploy("app", files("one"))
        self.assertTrue(self.patch("/v1/apps/app", True)["paused"])
        self.assertEqual(self.patch("/v1/apps/app/triggers/work:greet", True)["state"], "paused")
        server.request("DELETE", "/v1/apps/app/triggers/go:greet").expect(204)
        server.request("DELETE", "/v1/apps/app/triggers/go:gret").expect(404)
        request = server.submit("app", b"!", entry="send")
        self.restart()
        self.assertEqual(self.states(), ["deleted", "paused"])
        server.call("app").expect(503)
        self.assertEqual(server.get(f"/v1/requests/{request}", wait="100ms")["attempts"], [])

        self.patch("/v1/apps/app", False)
        wait_until(lambda: server.get("/v1/apps/app")["triggers"][1]["paused_firings"], "it fires")
        server.deploy("app", files("one"))
        self.assertEqual(self.states(), ["active", "paused"])
        server.deploy("app", files("two"))
        self.assertEqual(self.states(), ["active", "paused"])
        self.patch("/v1/apps/app/triggers/work:greet", False)
        self.assertEqual(server.result(request).body, b"one!")

    def test_a_deleted_app_leaves_nothing_for_the_next_of_its_name(self):
        server = self.server
        server.deploy("app", files("one"))
        ended = server.submit("app", b"x" * 5000, KEY, entry="remember")
        server.result(ended).expect(200)
        running = server.submit("app", entry="hold")
        with ThreadPoolExecutor() as pool:
            caller = pool.submit(server.call, "app", entry="hold")
            wait_until(lambda: server.get("/v1/status")["requests"]["active"] == 2, "both wait")
            server.request("DELETE", "/v1/apps/app").expect(204)
            caller.result().expect(409)
        server.call("app").expect(404)
        self.assertEqual(versions_on_disk(server), [])
        wait_until(lambda: record_count(server) == 0, "its records are gone")

        server.deploy("app", files("two"))
        self.assertEqual(server.call("app", b"y", KEY, entry="remember").body, b"nothing")
        self.restart()
        for request in (ended, running):
            server.request("GET", f"/v1/requests/{request}").expect(404)
        self.assertEqual(len(server.get("/v1/requests")["requests"]), 1)

    def test_deploys_deletes_and_calls_may_race(self):
        server = self.server
        server.deploy("app", files("0"))

        def deploy(word):
            for _ in range(3):
                server.deploy("app", files(word))

        def delete():
            for _ in range(3):
                wait_until(lambda: server.request("DELETE", "/v1/apps/app").status == 204, "it is")

        with ThreadPoolExecutor(8) as pool:
            changes = [pool.submit(deploy, word) for word in "12"] + [pool.submit(delete)]

            def call(**query):
                while not all(change.done() for change in changes[:2]):
                    answer = server.call("app", b"!", entry="send", **query)
                    self.assertIn(answer.status, (200, 202, 404, 409), answer.body)
                    if answer.status == 200:
                        self.assertIn(answer.body, (b"0!", b"1!", b"2!"))

            for job in [pool.submit(call), pool.submit(call, **{"async": "true"}), *changes[:2]]:
                job.result()
            while not changes[2].done():
                server.deploy("app", files("2"))
            changes[2].result()
        server.deploy("app", files("3"))
        server.request("POST", "/v1/apps/app/drain").expect(204)
        self.assertEqual(server.call("app").body, b"3")
        self.assertEqual(len(versions_on_disk(server)), 2)
        self.assertEqual(server.get("/v1/status")["requests"]["active"], 0)

    def test_an_app_that_cannot_load_keeps_its_requests(self):
        server, broken = self.server, self.folder / "broken"
        check = f"""
    if os.path.exists("{broken}"):
        raise RuntimeError("the model is missing")
"""
        fragile = {"app.py": CODE + check}
        server.deploy("app", files("one") | fragile)
        request = server.submit("app", entry="hold")
        broken.touch()
        self.restart()
        self.assertIn("the model is missing", server.get("/v1/apps/app")["error"])
        for method, path in [
            ("POST", "apps/app/call"),
            ("POST", "apps/app/drain"),
            ("POST", f"requests/{request}/buckets/any"),
        ]:
            answer = server.request(method, f"/v1/{path}").expect(503)
            self.assertIn(b"the model is missing", answer.body)
            self.assertNotIn("Retry-After", answer.headers)
        done = sakia("call", "app", env=server.client_env)
        self.assert_fails(done, 1, "the model is missing")
        self.assertNotIn(b"trying again", done.stderr)
        self.assertEqual(server.get(f"/v1/requests/{request}", wait="10ms")["state"], "running")
        server.upload("app", files("one") | fragile).expect(400)
        broken.unlink()
        self.assertIsNone(server.deploy("app", files("two") | fragile)["error"])
        self.assertEqual(release(server, request), b"one!")

    def test_a_second_server_is_kept_out(self):
        self.server.deploy("app", files("one"))
        second = sakia("serve", "--listen", "127.0.0.1:0", "--data-dir", self.server.data)
        self.assert_fails(second, 1, "another server", self.server.data)
        self.assertEqual(self.server.call("app").body, b"one")


class OldData(TestCase):
    def test_a_folder_of_version_2_resumes(self):
        server = Server(config='retention = "87600h"')
        for name in ("sakia.toml", "app.py"):
            path = server.data / "versions/1/files" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes((APPS / "stored" / name).read_bytes())
        with closing(sqlite3.connect(server.data / "objects.sqlite")) as database:
            database.executescript(Path(__file__).with_name("data-version-2.sql").read_text())
        self.enterContext(server)

        def only(**query):
            (request,) = server.get("/v1/requests", **query)["requests"]
            return server.get(f"/v1/requests/{request['id']}")

        self.assertEqual([app["name"] for app in server.get("/v1/apps")["apps"]], ["stored"])
        self.assertEqual(server.get("/v1/apps/stored")["triggers"][0]["state"], "paused")
        self.assertEqual(server.call("stored", entry="recall").body, b"kept")
        self.assertEqual(server.call("stored", b"kept", KEY, entry="keep").body, b"first time")
        server.call("stored", b"other", KEY, entry="keep").expect(422)
        self.assertEqual(len(only(state="cancelled")["attempts"]), 1)

        failed = only(state="failed")
        self.assertEqual(failed["params"], {"p": "v"})
        server.request("POST", f"/v1/requests/{failed['id']}/retry").expect(202)
        self.assertEqual(server.result(failed["id"]).body, b"ab" * 1000)

        waiting = only(state="running")["id"]
        server.request("PATCH", "/v1/apps/stored/triggers/pair:join", {"paused": False})
        server.request("POST", f"/v1/requests/{waiting}/buckets/pair?key=b", b"!").expect(204)
        self.assertEqual(server.result(waiting).body, b"cd" * 1000 + b"!")

        server.request("POST", "/v1/apps/stored/drain").expect(204)
        firings = [r for r in server.get("/v1/requests")["requests"] if r["kind"] == "firing"]
        self.assertEqual(sorted(server.result(r["id"]).body for r in firings), [b"12", b"e"])
