"""`sakia backup` of a busy server, and `sakia restore`."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

from server_support import Server
from support import TestCase, sakia, wait_until

MANIFEST = """
    name = "bank"
    source = "app.py"
    entry = "move"
    collections.accounts.consistency = "strong"
    functions.move.writes = ["accounts"]
    functions.tool = {}
"""
CODE = """
    import subprocess, sakia

    @sakia.function
    def move(ctx):
        accounts = ctx.collection("accounts")
        for name, step in (("a", -1), ("b", 1)):
            old = accounts.get(name)
            accounts.put(name, str(int(old.text() if old else 0) + step))
        ctx.reply(accounts.get("b").text())

    @sakia.function
    def tool(ctx):
        ctx.reply(subprocess.check_output(["sh", "-c", "bin/tool"]))
"""


class Backup(TestCase):
    def setUp(self):
        super().setUp()
        self.server = self.enterContext(Server())
        self.file = self.folder / "backup"
        self.write("app/sakia.toml", MANIFEST)
        self.write("app/app.py", CODE)
        self.deploy(0)

    def ask(self, *arguments):
        return sakia(*arguments, env=self.server.client_env)

    def deploy(self, number):
        self.write("app/bin/tool", f"echo version {number}").chmod(0o755)
        self.assertEqual(self.ask("deploy", self.folder / "app").returncode, 0)

    def test_it_is_one_moment_of_a_server_that_takes_calls_and_deploys(self):
        stop, answers = threading.Event(), {}

        def call(key):
            headers = {"Idempotency-Key": str(key)}
            answers[key] = self.server.call("bank", headers=headers).expect(200).body

        def repeat(work):
            for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count(1)):
                work(number)

        with ThreadPoolExecutor() as pool:
            load = [pool.submit(repeat, work) for work in (call, self.deploy)]
            try:
                wait_until(lambda: len(answers) > 50 or load[0].done(), "it is busy")
                before = len(answers)
                done = self.ask("backup", self.file)
                during = len(answers) - before
            finally:
                stop.set()
        for work in load:
            work.result()
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertGreater(during, 0)
        self.assertEqual(self.file.stat().st_mode & 0o777, 0o600)
        self.assertFalse((self.server.data / "backup-draft").exists())

        restored = Server()
        self.assertEqual(sakia("restore", self.file, "--data-dir", restored.data).returncode, 0)
        with restored:
            self.assertRegex(restored.call("bank", entry="tool").body, rb"^version \d+\n")
            again = restored.call("bank", headers={"Idempotency-Key": "7"})
            self.assertEqual(again.body, answers[7])
            rows = sakia("export", "bank", "accounts", env=restored.client_env).stdout
            a, b = (int(json.loads(row)["value"]) for row in rows.splitlines())
            self.assertEqual(a + b, 0)
            self.assertGreaterEqual(b, before)

    def test_nothing_is_overwritten_and_no_damaged_file_is_taken(self):
        for _ in range(2):
            self.assertEqual(self.ask("backup", self.file).returncode, 0)
        self.assert_fails(self.ask("backup", self.folder / "app/app.py"), 2, "is no backup")
        for used in (self.server.data, self.folder / "app"):
            self.assert_fails(sakia("restore", self.file, "--data-dir", used), 2, "not empty")
        self.assert_fails(sakia("restore", self.file), 2, "--data-dir")

        whole, new = self.file.read_bytes(), self.folder / "new"
        for content, cause in [
            (whole[:-1], "damaged"),
            (whole[:20], "damaged"),
            (whole + b"\n", "damaged"),
            (whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:], "damaged"),
            (whole.replace(b"backup 1", b"backup 3", 1), "newer Sakia"),
            (b"", "not a file that"),
        ]:
            done = sakia("restore", self.write("bad", content), "--data-dir", new)
            self.assert_fails(done, 2, cause)
            self.assertFalse(new.exists())

        self.server.kill()
        self.assert_fails(self.ask("backup", self.file), 1, "cannot reach")
        self.assertEqual(list(self.folder.glob("backup*")), [self.file])
        self.assertEqual(self.file.read_bytes(), whole)
