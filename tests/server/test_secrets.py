"""Secrets: who gets them, where they must never show, and what a restore needs."""

import signal
from concurrent.futures import ThreadPoolExecutor

from cluster_support import SETTLING, Cluster
from server_support import Server
from support import TestCase, sakia, wait_until

VALUE = "sk_live_4eC39HqLyjWDarjtT1zdp7dc"
MANIFEST = """
    name = "shop"
    source = "app.py"
    entry = "show"
    secrets = ["KEY"]
    functions.show = {}
    functions.leak.attempts = 2
    functions.wait.attempts = 1
    functions.script.source = "app.js"
"""
CODE = """
    import os, pathlib, time, sakia

    AT_IMPORT = os.environ.get("KEY", "unset")
    print("importing with", AT_IMPORT)

    @sakia.function
    def show(ctx):
        ctx.reply(AT_IMPORT + os.environ.get("OTHER", ""))

    @sakia.function
    def leak(ctx):
        print("printing", AT_IMPORT)
        raise ValueError(f"cannot use {AT_IMPORT!r}, or {AT_IMPORT[3:20]}")

    @sakia.function
    def wait(ctx):
        folder = pathlib.Path(ctx.input().text())
        (folder / "began").touch()
        while not (folder / "go").exists():
            time.sleep(0.01)
        ctx.reply(AT_IMPORT)
"""
SCRIPT = """
    export async function script(ctx) {
      if (ctx.input().text() === "") return ctx.reply(process.env.KEY ?? "unset");
      await new Promise((resolve) => setTimeout(resolve, 1));
      console.log("logging", process.env.KEY);
      throw new Error(`cannot use ${process.env.KEY}`);
    }
"""
APP = {"sakia.toml": MANIFEST, "app.py": CODE, "app.js": SCRIPT}


def set_secret(server, value, name="KEY", app="shop"):
    text = value.encode() if isinstance(value, str) else value
    return sakia("secret", "set", app, name, stdin=text, env=server.client_env)


def seen_by(server, entry="show"):
    return server.call("shop", entry=entry).expect(200).body.decode()


class OnAServer(TestCase):
    def setUp(self):
        super().setUp()
        self.shared = self.folder / "shared"
        self.shared.mkdir()
        self.key_file = self.folder / "config/sakia/secret.key"
        self.server = self.enterContext(self.new_server("config"))

    def new_server(self, config_folder):
        return Server(env={"XDG_CONFIG_HOME": self.folder / config_folder}, shared=self.shared)

    def ask(self, *arguments):
        return sakia(*arguments, env=self.server.client_env)

    def test_an_app_gets_those_that_it_names_and_a_change_stops_no_attempt(self):
        self.assertEqual(self.server.deploy("shop", APP)["missing_secrets"], ["KEY"])
        self.assertEqual(seen_by(self.server), "unset")
        self.assert_prints(set_secret(self.server, "first\n"), b"set KEY of shop\n")
        set_secret(self.server, "not named", name="OTHER")
        set_secret(self.server, "another's", app="bank")
        self.assertEqual([seen_by(self.server, f) for f in ("show", "script")], ["first"] * 2)
        self.assertEqual(self.server.get("/v1/apps/shop")["missing_secrets"], [])

        with ThreadPoolExecutor() as pool:
            slow = pool.submit(self.server.call, "shop", bytes(self.shared), entry="wait")
            wait_until((self.shared / "began").exists, "it runs")
            set_secret(self.server, "second")
            self.assertEqual([seen_by(self.server, f) for f in ("show", "script")], ["second"] * 2)
            (self.shared / "go").touch()
            self.assertEqual(slow.result().expect(200).body, b"first")
        self.assertEqual({seen_by(self.server) for _ in range(20)}, {"second"})

        self.assert_prints(self.ask("secret", "delete", "shop", "KEY"), b"deleted KEY of shop\n")
        self.assertEqual(seen_by(self.server), "unset")
        self.assert_prints(self.ask("delete", "shop"), b"deleted shop\n")
        self.assertEqual(
            self.server.get("/v1/secrets")["secrets"], [{"app": "bank", "name": "KEY"}]
        )

    def test_a_value_shows_nowhere(self):
        set_secret(self.server, VALUE)
        self.server.deploy("shop", APP)
        shown = []
        for entry in ("leak", "script"):
            request = self.server.submit("shop", b"fail", entry=entry)
            shown.append(self.server.result(request).expect(500).body)
            self.assertIn(b"[secret]", shown[-1])
            shown += [
                self.ask(command, request, "--json").stdout for command in ("describe", "trace")
            ]
        broken = self.server.upload("shop", APP | {"app.py": CODE + "\n    int(AT_IMPORT)"})
        self.assertIn(b"[secret]", broken.expect(400).body)
        for start in ("importing with", "printing", "logging"):
            wait_until(lambda text=start: f"{text} [secret]" in self.server.log(), start)
        for path in ("/v1/secrets", "/v1/apps/shop", "/v1/logs", "/v1/requests", "/metrics"):
            shown.append(self.server.request("GET", path).expect(200).body)
        self.server.stop()
        shown += [broken.body, self.server.log().encode()]
        shown += [file.read_bytes() for file in self.server.data.rglob("*") if file.is_file()]
        for text in shown:
            self.assertNotIn(VALUE[5:17].encode(), text)

    def test_a_value_is_read_as_people_save_it_and_bad_ones_are_refused(self):
        self.server.deploy("shop", APP)
        set_secret(self.server, "\ufeff\r\nline é\r\n two \r\n\r\n")
        self.assert_fails(set_secret(self.server, "\n"), 2, "empty")
        self.assert_fails(set_secret(self.server, "x".encode("utf-16")), 2, "NUL", "UTF-8")
        self.assertIn(b"64", set_secret(self.server, "x" * 70_000).stderr)
        wrong_place = set_secret(self.server, "x", name="KEY=hunter2")
        self.assert_fails(wrong_place, 2, "letters")
        self.assertNotIn(b"hunter2", wrong_place.stderr)
        self.assert_fails(self.ask("secret", "delete", "shop", "NONE"), 2, "no secret")
        ends = [set_secret(self.server, "x" * 60_000, name=f"BIG{n}") for n in range(5)]
        self.assertEqual([end.returncode == 0 for end in ends], [True] * 4 + [False])
        self.assertIn(b"limit of 256", ends[-1].stderr)
        self.assertEqual(seen_by(self.server), "line é\n two ")

    def test_they_survive_a_kill_and_a_restore_says_which_key_it_needs(self):
        set_secret(self.server, VALUE)
        self.server.deploy("shop", APP)
        self.assertEqual(self.key_file.stat().st_mode & 0o777, 0o600)
        self.server.stop(signal.SIGKILL)
        self.server.start()
        self.assertEqual(seen_by(self.server), VALUE)

        key, backup = self.server.get("/v1/secrets")["key_id"], self.folder / "backup"
        self.assertIn(f"{self.key_file} (key {key})", self.ask("backup", backup).stdout.decode())
        self.assertNotIn(VALUE.encode(), backup.read_bytes())
        other = self.new_server("other-config")
        self.assertIn(key.encode(), sakia("restore", backup, "--data-dir", other.data).stdout)
        self.enterContext(other)
        self.assertIn(f"needs the key {key}", other.get("/v1/apps/shop")["error"])
        other.stop()
        saved_on_windows = b"\xef\xbb\xbf" + self.key_file.read_bytes().replace(b"\n", b"\r\n")
        self.write("other-config/sakia/secret.key", saved_on_windows)
        other.start()
        self.assertEqual(seen_by(other), VALUE)

    def test_the_key_may_not_lie_in_the_data_folder(self):
        config = self.write("server.toml", 'data_dir = "data"\nsecret_key_file = "data/key"')
        done = sakia("serve", "--listen", "127.0.0.1:0", "--config", config)
        self.assert_fails(done, 2, "outside the data folder")


class UnderRun(TestCase):
    def test_they_are_the_callers_variables_and_errors_hide_them(self):
        for name, text in APP.items():
            self.write(f"app/{name}", text.replace('print("importing with", AT_IMPORT)', ""))
        app = self.folder / "app"
        self.assert_prints(sakia("run", app, "--text=", env={"KEY": VALUE}), VALUE.encode())
        done = sakia("run", app, "--entry", "script", "--text", "x", env={"KEY": VALUE})
        self.assertIn("cannot use [secret]", done.stderr.decode())


class InACluster(TestCase):
    def test_workers_and_a_standby_get_them_if_all_have_the_key(self):
        cluster = self.enterContext(Cluster(["gateway coordinator"] * 2 + ["worker"]))
        first, second, _ = cluster.nodes
        self.assertEqual(first.sakia("secret", "set", "shop", "KEY", stdin=b"one").returncode, 0)
        second.deploy("shop", APP)
        self.assertEqual(seen_by(first), "one")
        second.request("PUT", "/v1/secrets/shop/KEY", b"two").expect(204)
        wait_until(lambda: seen_by(first) == "two", "the worker has it", SETTLING)

        owner = cluster.etcd.entries("sakia/owners/")["shop"]["node"]
        lost, left = (first, second) if owner == first.name else (second, first)
        lost.kill()
        wait_until(lambda: left.call("shop").body == b"two", "it is taken over", SETTLING)

        stranger = cluster.new_node(roles="worker")
        stranger.env = stranger.env | {"XDG_CONFIG_HOME": self.folder}
        stranger.start()
        refusal = left.request("PUT", "/v1/secrets/shop/KEY", b"x").expect(409).json()
        self.assertIn(f'"{stranger.name}" has another key', refusal["detail"])
        self.assertEqual({seen_by(left) for _ in range(10)}, {"two"})
