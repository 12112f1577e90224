"""Scans, and rows that expire, on one machine."""

import contextlib
import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

from server_support import Server
from support import APPS, TestCase, sakia, wait_until

SESSIONS = APPS / "sessions"
KINDS = ("strong", "eventual")
DAY = 86_400

MANIFEST = """
name = "scans"
source = "{source}"
entry = "step"
collections.strong.consistency = "strong"
collections.eventual.consistency = "eventual"
functions.step.writes = ["strong", "eventual"]
"""

# Each changes some rows, scans in four ways, and puts a row with the `ttl` that it is given.
STEPS = {
    "step.cpp": """
        #include <sakia/function.hpp>
        SAKIA_FUNCTION(step, ctx) {
          const auto c = ctx.collection(*ctx.param("in"));
          for (const char* key : {"p/", "p/1", "p/25", "p/\\xff", "q"}) c.put(key, "own");
          c.erase("p/2");
          c.erase("p/absent");
          std::string text;
          for (const auto& rows : {c.scan("p/"), c.scan("p/", {.after = "p/1", .limit = 2}),
                                   c.scan("none"), c.scan("p/", {.limit = 0})}) {
            for (const sakia::Object& row : rows) {
              text += std::string{row.key().substr(2)} + "=" + std::string{row.text()} + " ";
            }
            text += "|";
          }
          ctx.reply(text + std::to_string(c.scan().size()));
          const std::chrono::seconds ttl{std::stoi(std::string{*ctx.param("ttl")})};
          c.put_value("z", 1, {.ttl = ttl});
        }
    """,
    "step.py": """
        import sakia
        @sakia.function
        def step(ctx):
            c = ctx.collection(ctx.param("in"))
            for key in ("p/", "p/1", "p/25", b"p/\\xff", "q"):
                c.put(key, "own")
            c.erase("p/2")
            c.erase("p/absent")
            text = ""
            for rows in (c.scan("p/"), c.scan("p/", after="p/1", limit=2), c.scan("none"),
                         c.scan("p/", limit=0)):
                text += "".join(f"{row.key()[2:]}={row.text()} " for row in rows) + "|"
            ctx.reply(text + str(len(c.scan())))
            c.put("z", "1", ttl=int(ctx.param("ttl")))
    """,
    "step.mjs": """
        export function step(ctx) {
          const c = ctx.collection(ctx.param("in"));
          for (const key of ["p/", "p/1", "p/25", "p/\\udcff", "q"]) c.put(key, "own");
          c.erase("p/2");
          c.erase("p/absent");
          let text = "";
          for (const rows of [c.scan("p/"), c.scan("p/", { after: "p/1", limit: 2 }),
                              c.scan("none"), c.scan("p/", { limit: 0 })]) {
            text += rows.map((row) => `${row.key().slice(2)}=${row.text()} `).join("") + "|";
          }
          ctx.reply(Buffer.from((text + c.scan().length).replace("\\udcff", "\\xff"), "latin1"));
          c.put_value("z", 1, { ttl: 1000 * Number(ctx.param("ttl")) });
        }
    """,
}


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def parsed(text):
    return [json.loads(line) for line in text.splitlines()]


def in_ms(seconds):
    return int(1000 * (time.time() + seconds))


class EmbeddedTest(TestCase):
    def test_each_language_scans_its_own_writes_and_puts_with_a_ttl(self):
        keys = ["p", "p/1", "p/2", "p/3", "p0", *(f"many/{number}" for number in range(500))]
        rows = [{"key": key, "value": "old"} for key in keys]
        rows.append({"key": "p/15", "value": "expired", "expires_at": in_ms(-1)})
        for source, code in STEPS.items():
            self.write(f"{source}/{source}", code)
            app = self.write(f"{source}/sakia.toml", MANIFEST.format(source=source)).parent
            data = ("--data-dir", app / "data")
            for kind in KINDS:
                with self.subTest(source=source, kind=kind):
                    sakia("import", app, kind, "-", "--local", *data, stdin=lines(rows))
                    run = ("run", app, *data, "--param", f"in={kind}", "--param")
                    earliest = in_ms(DAY - 1)
                    self.assert_prints(
                        sakia(*run, f"ttl={DAY}"),
                        b"=own 1=own 25=own 3=old \xff=own |25=own 3=old |||508",
                    )
                    last = parsed(sakia("export", app, kind, "--local", *data).stdout)[-1]
                    self.assertIn(last["expires_at"], range(earliest, in_ms(DAY + 1)))
            self.assert_fails(sakia(*run, "ttl=0"), 1, "ttl", "longer than zero")

    def test_a_collections_ttl_is_checked(self):
        self.write("app/step.py", STEPS["step.py"])
        for ttl, cause in (('"0s"', "longer than zero"), ("5", "ttl")):
            text = MANIFEST.format(source="step.py") + f"collections.strong.ttl = {ttl}\n"
            self.assert_fails(sakia("check", self.write("app/sakia.toml", text).parent), 2, cause)

    def test_the_local_commands_leave_out_expired_rows(self):
        def local(command, *more, **options):
            return sakia(command, SESSIONS, *more, "--local", "--data-dir", self.folder, **options)

        rows = [{"key": "a", "value": "v", "expires_at": in_ms(-1)}, {"key": "b", "value": "v"}]
        self.assert_prints(local("import", "daily", "-", stdin=lines(rows)), b"imported 2 rows\n")
        self.assert_prints(local("keys", "daily"), b"b\t1\n")
        self.assert_fails(local("get", "daily", "a"), 2, "has no key")
        [row] = parsed(local("export", "daily").stdout)
        self.assertIn(row["expires_at"], range(in_ms(DAY - 3600), in_ms(DAY + 1)))
        listed = json.loads(local("collections", "--json").stdout)
        self.assertEqual(sum(each["keys"] for each in listed), 1)
        for wrong in ("soon", 0, 1.5, 10**18, None):
            row = lines([{"key": "a", "value": "v", "expires_at": wrong}])
            self.assert_fails(local("import", "daily", "-", stdin=row), 2, "milliseconds")


class ServerTest(TestCase):
    def setUp(self):
        super().setUp()
        self.server = self.enterContext(Server())
        self.server.deploy("sessions", SESSIONS)

    def sakia(self, *arguments, **options):
        return sakia(*arguments, env=self.server.client_env, **options)

    def call(self, entry, **params):
        query = {f"param.{name}": value for name, value in params.items()}
        return self.server.call("sessions", entry=entry, **query).expect(200).json()

    def exported(self, kind):
        return parsed(self.sakia("export", "sessions", kind).stdout)

    def stored_rows(self):
        path = self.server.data / "objects.sqlite"
        with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
            keys = database.execute("SELECT key FROM pieces").fetchall()
        return sum(bytes(key).startswith(b"csessions\0") for (key,) in keys)

    def test_no_reader_sees_an_expired_row(self):
        for kind in KINDS:
            self.call("put", kind=kind, key="kept", ttl=DAY)
            for reader in ("keys", "keys_once", "keys_in_writer"):
                self.call("put", kind=kind, key="brief", ttl=0.002)
                time.sleep(0.004)
                self.assertEqual(self.call(reader, kind=kind)["keys"], ["kept"], (kind, reader))
            self.call("put", kind=kind, key="brief", ttl=0.002)
            time.sleep(0.004)
            path = f"/v1/apps/sessions/collections/{kind}"
            self.server.request("GET", f"{path}/value?key=brief").expect(404)
            for query in ("", "?limit=10"):
                found = parsed(self.server.request("GET", path + query).expect(200).body)
                self.assertEqual([row["key"] for row in found], ["kept"])

    def test_a_put_replaces_the_expiry(self):
        for kind in KINDS:
            self.call("put", kind=kind, key="k", ttl=DAY)
            self.call("put", kind=kind, key="k")
            self.assertEqual(self.exported(kind), [{"key": "k", "value": "v"}])
        self.call("put", kind="daily", key="a")
        self.call("put", kind="daily", key="b", ttl=3 * DAY)
        days = [(row["expires_at"] - in_ms(0)) / 1000 / DAY for row in self.exported("daily")]
        self.assertEqual([round(each) for each in days], [1, 3])

    def test_rows_that_nobody_touches_give_their_room_back_after_a_restart(self):
        due = in_ms(2)
        rows = [{"key": str(n), "value": "v", "expires_at": due} for n in range(300)]
        kept = {"key": "kept", "value": "v", "expires_at": in_ms(DAY)}
        for kind in KINDS:
            self.sakia("import", "sessions", kind, "-", stdin=lines([*rows, kept]))
        self.server.kill()
        self.server.start()
        wait_until(lambda: self.stored_rows() == 2, "the disk has only the two rows that last")
        listed = self.server.get("/v1/apps/sessions")["collections"]
        self.assertEqual(sum(each["keys"] for each in listed), 2)
        for kind in KINDS:
            self.assertEqual(self.exported(kind), [kept])

    def test_more_rows_than_one_sweep_takes_expire_in_a_paused_app(self):
        self.sakia("pause", "sessions")
        rows = [{"key": str(n), "value": "", "expires_at": 1} for n in range(21_000)]
        done = self.sakia("import", "sessions", "strong", "-", stdin=lines(rows))
        self.assert_prints(done, b"imported 21000 rows\n")
        wait_until(lambda: self.stored_rows() == 0, "all are gone")

    def test_a_backup_keeps_each_expiry(self):
        for kind in KINDS:
            self.call("put", kind=kind, key="kept", ttl=DAY)
            self.call("put", kind=kind, key="brief", ttl=0.002)
        time.sleep(0.004)
        wanted = [self.exported(kind) for kind in KINDS]
        self.assertEqual(self.sakia("backup", self.folder / "backup").returncode, 0)
        data = ("--data-dir", self.folder / "restored")
        self.assertEqual(sakia("restore", self.folder / "backup", *data).returncode, 0)
        found = [sakia("export", SESSIONS, kind, "--local", *data).stdout for kind in KINDS]
        self.assertEqual([parsed(each) for each in found], wanted)

    def test_scanners_notice_each_others_new_keys(self):
        with ThreadPoolExecutor(8) as pool:
            taken = list(pool.map(lambda _: self.call("take", nap=0.005)["number"], range(40)))
        self.assertEqual(sorted(taken), list(range(40)))
