"""Collections on one machine: embedded, on a server, and from the command line."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from server_support import Server
from support import APPS, ROOT, TestCase, sakia, wait_until

TRAVEL = ROOT / "apps/travel"
REGISTER = APPS / "register"

MANIFEST = """
name = "kept"
source = "{source}"
entry = "step"

[collections.strong]
consistency = "strong"

[collections.eventual]
consistency = "eventual"

[collections.other]
consistency = "eventual"

[functions.step]
writes = ["strong", "eventual"]
reads = ["other"]
attempts = 2
"""

# Each reads a key, doubles it or starts it, reads that back, and erases another.
STEPS = {
    "step.cpp": """
        #include <sakia/function.hpp>
        SAKIA_FUNCTION(step, ctx) {
          const auto c = ctx.collection(*ctx.param("in"));
          const auto old = c.get("k");
          const std::string text = old ? std::string{old->text()} : "";
          c.put("k", old ? text + text : std::string(40000, 'x'));
          if (ctx.attempt() == 1) throw std::runtime_error{"not yet"};
          c.put("gone", ctx.create(1000));
          c.erase("gone");
          ctx.reply(std::to_string(c.get("k")->text().size()) + (c.get("gone") ? "!" : ""));
        }
    """,
    "step.py": """
        import sakia
        @sakia.function
        def step(ctx):
            c = ctx.collection(ctx.param("in"))
            old = c.get("k")
            c.put("k", "x" * 40000 if old is None else old.text() * 2)
            if ctx.attempt() == 1:
                raise RuntimeError("not yet")
            c.put("gone", ctx.create(1000))
            c.erase("gone")
            ctx.reply(str(len(c.get("k").text())) + ("" if c.get("gone") is None else "!"))
    """,
    "step.mjs": """
        export function step(ctx) {
          const c = ctx.collection(ctx.param("in"));
          const old = c.get("k");
          c.put("k", old === null ? "x".repeat(40000) : Buffer.concat([old.bytes(), old.bytes()]));
          if (ctx.attempt() === 1) throw new Error("not yet");
          c.put("gone", ctx.create(1000));
          c.erase("gone");
          ctx.reply(String(c.get("k").bytes().length) + (c.get("gone") === null ? "" : "!"));
        }
    """,
}


class EmbeddedTest(TestCase):
    def app(self, source, code=None):
        self.write(f"{source}/{source}", code or STEPS[source])
        return self.write(f"{source}/sakia.toml", MANIFEST.format(source=source)).parent

    def run_app(self, app, *more):
        return sakia("run", app, "--data-dir", app / "data", *more)

    def test_each_language_keeps_what_commits_and_nothing_else(self):
        for source in STEPS:
            app = self.app(source)
            for collection in ("strong", "eventual"):
                with self.subTest(source=source, collection=collection):
                    for size in (b"40000", b"80000", b"160000"):
                        self.assert_prints(self.run_app(app, "--param", f"in={collection}"), size)
                    keys = sakia("keys", app, collection, "--local", "--data-dir", app / "data")
                    self.assert_prints(keys, b"k\t160000\n")

    def test_a_function_uses_only_what_it_declares(self):
        app = self.app("step.py")
        self.assert_fails(self.run_app(app, "--param", "in=other"), 1, '"other"', "`writes`")
        self.assert_fails(self.run_app(app, "--param", "in=strung"), 1, 'did you mean "strong"')

    def test_too_much_is_refused(self):
        code = """
            import sakia
            @sakia.function
            def step(ctx):
                for number in range(int(ctx.param("count"))):
                    key = f"{ctx.request_id()}/{number}"
                    ctx.collection("strong").put(key, bytes(int(ctx.param("size"))))
        """
        app = self.app("step.py", code)

        def put(count, size, *more):
            return self.run_app(app, "--param", f"count={count}", "--param", f"size={size}", *more)

        self.assert_fails(put(1, 2**24 + 1), 1, "limit of 16 MiB")
        self.assert_fails(put(5, 2**24), 1, "limit of 64 MiB")
        self.assert_prints(put(1, 2**24), b"")
        self.assert_fails(put(1, 1, "--store-size", "8MiB"), 1, "raise --store-size")

    def test_check_refuses_two_strong_collections_with_the_reason(self):
        app = self.app("step.py")
        manifest = app / "sakia.toml"
        text = manifest.read_text()
        manifest.write_text(text.replace('= "eventual"', '= "strong"', 1))
        self.assert_fails(sakia("check", app), 2, "sakia.toml:15", "two strong", "its own leader")
        manifest.write_text(text.replace('= "eventual"', '= "weak"', 1))
        self.assert_fails(sakia("check", app), 2, "sakia.toml:9", '"strong" or "eventual"')

    def test_processes_take_turns(self):
        data = ("--data-dir", self.folder)

        def append(tag):
            return sakia("run", REGISTER, *data, "--entry", "append", "--param", f"tag={tag}")

        with ThreadPoolExecutor(4) as pool:
            lengths = [json.loads(done.stdout)["length"] for done in pool.map(append, range(8))]
        self.assertEqual(sorted(lengths), list(range(1, 9)))
        rows = self.write("rows", '{"key": "all", "value": "a b"}')
        self.assert_prints(
            sakia("import", REGISTER, "order", rows, "--local", *data), b"imported 1 row\n"
        )
        self.assertEqual(json.loads(append("c").stdout)["length"], 3)
        listed = sakia("collections", REGISTER, "--local", "--json", *data)
        self.assertEqual([each["keys"] for each in json.loads(listed.stdout)], [1, 0])


class ServerTest(TestCase):
    def setUp(self):
        super().setUp()
        self.server = self.enterContext(Server())

    def sakia(self, *arguments, **options):
        return sakia(*arguments, env=self.server.client_env, **options)

    def test_ten_thousand_bookings_never_oversell(self):
        server = self.server
        server.deploy("travel", TRAVEL)
        flight = {"param.flight": "F"}
        server.call("travel", entry="open_flight", **flight, **{"param.seats": 6000}).expect(200)
        # A paused app gathers them, so that all of them run at once.
        server.request("PATCH", "/v1/apps/travel", {"paused": True}).expect(200)

        def submit(number):
            return server.submit("travel", entry="book", **flight, **{"param.passenger": number})

        with ThreadPoolExecutor(16) as pool:
            requests = list(pool.map(submit, range(10_000)))
            self.assertEqual(server.get("/v1/apps/travel")["active_requests"], 10_000)
            server.request("PATCH", "/v1/apps/travel", {"paused": False}).expect(200)
            found = Counter(pool.map(lambda each: server.result(each).body, requests))
        wanted = Counter({b"seat %d\n" % (number + 1): 1 for number in range(6000)})
        self.assertEqual(found - wanted, {b"sold out\n": 4000})
        self.assertEqual(len(self.sakia("keys", "travel", "seats").stdout.splitlines()), 6001)
        self.assertEqual(server.get("/v1/status")["invocations"]["failed_attempts"], 0)

    def test_a_write_counts_once_through_kills(self):
        server = self.server
        server.deploy("register", REGISTER)
        tags = [f"t{number}" for number in range(240)]
        requests = []
        for start in range(0, len(tags), 80):
            for tag in tags[start : start + 80]:
                requests.append(
                    server.submit("register", entry="append_slowly", **{"param.tag": tag})
                )
            wait_until(lambda at=start: server.call("register").json()["length"] > at, "one is in")
            self.assertGreater(server.get("/v1/apps/register")["active_requests"], 0)
            server.kill()
            server.start()
        lengths = [server.result(request).expect(200).json()["length"] for request in requests]
        final = self.sakia("get", "register", "order", "all").stdout.decode().split()
        self.assertEqual([final[length - 1] for length in lengths], tags)
        self.assertEqual(len(final), len(tags))

    def test_export_and_import(self):
        self.server.deploy("register", REGISTER)
        rows = [{"key": "", "value": ""}, {"key": "a&b=/ é\n", "value": "\0"}]
        rows += [{"key": f"k{number:04}", "value": "v"} for number in range(2500)]
        rows += [{"key_base64": "/w==", "value_base64": "/gA="}]
        lines = "".join(json.dumps(row) + "\r\n\r\n" for row in reversed(rows))
        file = self.write("rows", b"\xef\xbb\xbf" + lines.encode())

        def exported(collection, *more):
            done = self.sakia("export", "register", collection, *more)
            return [json.loads(line) for line in done.stdout.splitlines()]

        for collection in ("order", "notes"):
            done = self.sakia("import", "register", collection, file)
            self.assert_prints(done, b"imported 2503 rows\n")
            self.assertEqual(exported(collection), rows)
            self.assertEqual(exported(collection, "--prefix", "k249"), rows[-11:-1])
            self.assert_prints(self.sakia("get", "register", collection, rows[1]["key"]), b"\0")
            erase = b'{"key": "k0000", "value": null}'
            self.sakia("import", "register", collection, "-", stdin=erase)
            self.assert_fails(self.sakia("get", "register", collection, "k0000"), 2, "has no key")
        seen = self.server.call("register", entry="notes", **{"param.keys": "k0000 k0001"})
        self.assertEqual(seen.json()["notes"], {"k0001": "v"})
        self.assertRegex(self.sakia("status").stdout.decode(), r"register +order +strong +2502 ")

        for text, cause in [
            (b'{"key": "new", "value": "a"}\n{"key": "b"', "line 2: it is not one JSON object"),
            (b'{"key": "new", "value": 1}', "text in quotes"),
            (b'{"key": "new", "valu": "a"}', 'did you mean "value"'),
            (b'{"key": "new", "value_base64": "a"}', "not base64"),
            ('{"key": "new", "value": "a"}'.encode("utf-16-le"), "UTF-8"),
            (
                b'{"key": "new", "value": "a"}\r{"key": "new", "key": "b"}',
                'line 2: it has "key" twice',
            ),
            (b'{"key": "new", "value": [%s1]}' % (b"1," * 100_000), "text in quotes"),
        ]:
            self.assert_fails(self.sakia("import", "register", "notes", "-", stdin=text), 2, cause)
        self.assertEqual(exported("notes", "--prefix", "new"), [])
        self.assert_fails(self.sakia("export", "register", "note"), 2, 'did you mean "notes"')

    def test_an_import_passes_the_writers_of_a_paused_app(self):
        self.server.deploy("register", REGISTER)
        self.assertEqual(self.sakia("pause", "register").returncode, 0)
        call = ("call", "register", "--entry", "append_once", "--param", "tag=c", "--async")
        request = self.sakia(*call).stdout.decode().strip()
        wait_until(lambda: b"paused with" in self.sakia("describe", request).stdout, "it waits")
        done = self.sakia("import", "register", "order", "-", stdin=b'{"key":"all","value":"a b"}')
        self.assert_prints(done, b"imported 1 row\n")
        self.sakia("resume", "register")
        self.assertEqual(self.server.result(request).expect(200).json()["length"], 3)

    def test_an_import_that_erases_makes_room(self):
        server = self.enterContext(Server("--store-size", "1MiB"))
        server.deploy("register", REGISTER)

        def write(key, value):
            row = json.dumps({"key": key, "value": value}).encode()
            return sakia("import", "register", "order", "-", stdin=row, env=server.client_env)

        self.assert_prints(write("large", "x" * 2**21), b"imported 1 row\n")
        self.assertIn(b"raise --store-size", write("small", "x").stderr)
        self.assert_prints(write("large", None), b"imported 1 row\n")
        self.assert_prints(write("small", "x"), b"imported 1 row\n")

    def test_rows_outlive_versions_and_go_with_their_app(self):
        server = self.server
        files = {file.name: file.read_text() for file in REGISTER.glob("*.*")}

        def append():
            return server.call("register", entry="append", **{"param.tag": "a"}).json()["length"]

        server.deploy("register", files)
        self.assertEqual(append(), 1)
        server.deploy("register", files | {"more": "another version"})
        self.assertEqual(append(), 2)
        server.request("POST", "/v1/apps/register/rollback").expect(200)
        self.assertEqual(append(), 3)
        weaker = files | {"sakia.toml": files["sakia.toml"].replace('"strong"', '"eventual"')}
        self.assertIn(b"cannot change", server.upload("register", weaker).expect(400).body)
        server.request("DELETE", "/v1/apps/register").expect(204)
        server.deploy("register", weaker)
        self.assertEqual(append(), 1)
