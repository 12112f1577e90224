"""File sinks and a plug-in's, under `sakia run` and on a server."""

import os

from server_support import Server
from sink_support import drain, locked, sink_app, store_blocked, words_of
from support import ROOT, TestCase, sakia, wait_until


def copier(source, sink):
    """Copies a file's lines. The first batch takes longer than the others."""
    files = sink_app('functions.copy.sends = ["out"]', path=sink)
    files["sakia.toml"] += f'[[sources]]\nkind = "file"\npath = "{source}"\nrun = "copy"\n'
    files["app.py"] += (
        "import time\n@sakia.function\ndef copy(ctx):\n"
        "    time.sleep(0.3 if ctx.input().text().startswith('0000000') else 0)\n"
        "    ctx.send('out', ctx.input())\n"
    )
    return files


def numbered_lines(megabytes):
    return b"".join(b"%07d%s\n" % (number, b"." * 1016) for number in range(megabytes << 10))


class Run(TestCase):
    def run_app(self, files, *arguments, **options):
        for name, text in files.items():
            self.write(f"app/{name}", text)
        return sakia("run", self.folder / "app", *arguments, **options)

    def test_it_appends_in_order_and_ends_once_all_is_written(self):
        file = self.write("app/out", "before\n")
        words = [f"w{number}" for number in range(3000)]
        self.assert_prints(self.run_app(sink_app(path="out"), "--text", " ".join(words)), b"")
        self.assertEqual(words_of(file), ["before", *words])

    def test_a_sources_batches_keep_their_order(self):
        source = self.write("in", numbered_lines(6))
        self.assert_prints(self.run_app(copier(source, self.folder / "out")), b"")
        self.assertTrue((self.folder / "out").read_bytes() == source.read_bytes())

    def test_a_bucket_may_have_a_trigger_and_several_sinks(self):
        files = sink_app("functions.echo = {}", path="a")
        files["sakia.toml"] += '[[sinks]]\nname = "b"\nbucket = "out"\nkind = "file"\npath = "b"\n'
        files["sakia.toml"] += '[[triggers]]\nbucket = "out"\nkind = "immediate"\nrun = "echo"\n'
        files["app.py"] += "@sakia.function\ndef echo(ctx):\n    ctx.reply(ctx.input())\n"
        self.assert_prints(self.run_app(files, "--text", "one"), b"one\n")
        self.assertEqual([words_of(self.folder / "app" / name) for name in "ab"], [["one"]] * 2)

        files["sakia.toml"] = files["sakia.toml"].replace('path = "b"', 'path = "a"')
        self.assert_fails(self.run_app(files, "--text", "one"), 2, "is that of another sink")

    def test_it_fails_if_objects_are_not_written(self):
        done = self.run_app(sink_app(path="none/out"), "--text", "one")
        self.assert_fails(done, 2, "sakia.toml:", "none/out", "does not exist")
        with locked(self.write("app/out", "")):
            done = self.run_app(sink_app(path="out"), "--text", "one two", "--timeout", "2s")
        self.assert_fails(done, 1, 'the sink "out" has not written 2 objects')

    def test_a_plug_in_has_a_kind_of_its_own(self):
        example = ROOT / "examples/folder_sink"
        for name in ("sakia.toml", "pages.py"):
            self.write(f"app/{name}", (example / name).read_bytes())
        (self.folder / "app/pages").mkdir()
        done = self.run_app({}, "--plugin", example / "plugin.cpp", "--text", "one two")
        self.assert_prints(done, b"")
        pages = {file.name: file.read_text() for file in (self.folder / "app/pages").iterdir()}
        self.assertEqual(pages, {"one.html": "<p>one</p>\n", "two.html": "<p>two</p>\n"})


class OnAServer(TestCase):
    def setUp(self):
        super().setUp()
        self.server = self.enterContext(Server("--shards", 2, shared=self.folder))
        self.file = self.folder / "out"
        self.server.deploy("lines", sink_app(path=self.file))

    def call(self, text):
        self.server.call("lines", text.encode()).expect(200)

    def test_a_kill_between_the_write_and_its_record_doubles_nothing(self):
        self.call("one")
        drain(self.server).expect(204)
        with locked(self.file):
            self.call("two three")
            self.server.kill()
            self.server.start()
            blocked = store_blocked(self.server)
            blocked.__enter__()
        wait_until(lambda: "three" in words_of(self.file), "it has written")
        self.server.kill()
        blocked.__exit__(None, None, None)
        os.truncate(self.file, len("one\ntwo\nthr"))

        self.server.start()
        self.call("four")
        drain(self.server).expect(204)
        self.assertEqual(words_of(self.file), ["one", "two", "three", "four"])

    def test_a_full_backlog_holds_callers_back_and_a_drain_waits_for_it(self):
        with locked(self.file):
            self.server.call("lines", bytes(1 << 20), entry="flood").expect(200)
            self.assertIn(
                b"has not written 129 objects", self.server.call("lines").expect(429).body
            )
            self.assertIn(b"has not written 129 objects", drain(self.server, "100ms").body)
        drain(self.server).expect(204)
        self.assertEqual(self.file.stat().st_size, 129 << 20)
        self.call("more")

    def test_a_full_backlog_stops_a_source_and_its_order_outlasts_a_kill(self):
        def described(what):
            return self.server.get("/v1/apps/lines")[what][0]

        source = self.write("in", numbered_lines(3))
        with locked(self.file):
            self.server.deploy("lines", copier(source, self.file))
            wait_until(lambda: described("sinks")["backlog_bytes"] == 3 << 20, "it has read all")
            self.server.call("lines", bytes(1 << 20), entry="flood").expect(200)
            wait_until(lambda: described("sources")["state"] == "waiting", "the source waits")
            with source.open("ab") as growing:
                growing.write(numbered_lines(6))
            wait_until(lambda: described("sinks")["state"] == "failing", "the sink fails")
            shown = sakia("describe", "lines", env=self.server.client_env).stdout
            self.assertRegex(shown, rb"out +file +failing +13\d +132 MiB +0 +another process")
            metrics = self.server.request("GET", "/metrics").body
            self.assertIn(b'sakia_sink_failing{app="lines",sink="out"} 1', metrics)
        wait_until(lambda: self.file.stat().st_size > 3 << 20, "it writes")
        self.server.kill()
        self.server.start()
        drain(self.server).expect(204)
        wanted = numbered_lines(3) + bytes(129 << 20) + numbered_lines(6)
        self.assertTrue(self.file.read_bytes() == wanted)

    def test_a_removed_sink_is_written_by_its_old_version_also_after_a_restart(self):
        with locked(self.file):
            self.call("one")
            for top in ("", "max_invocations = 99"):  # The first is still kept for a rollback.
                self.server.deploy("lines", sink_app(top))
            self.server.kill()
            self.server.start()
            self.call("nowhere")
        drain(self.server).expect(204)
        self.assertEqual(words_of(self.file), ["one"])

    def test_a_backup_has_the_backlog_and_deleting_the_app_erases_it(self):
        backup = self.folder / "backup"
        with locked(self.file):
            self.call("one")
            self.assertEqual(sakia("backup", backup, env=self.server.client_env).returncode, 0)
            self.server.request("DELETE", "/v1/apps/lines").expect(204)
            self.server.kill()
        self.server.start()
        self.server.deploy("lines", sink_app(path=self.file))
        drain(self.server).expect(204)
        self.server.kill()
        self.assertEqual(words_of(self.file), [])

        restored = Server(shared=self.folder)
        self.assertEqual(sakia("restore", backup, "--data-dir", restored.data).returncode, 0)
        with restored:
            drain(restored).expect(204)
        self.assertEqual(words_of(self.file), ["one"])

    def test_a_deploy_is_refused_unless_it_could_write(self):
        for path, words in (
            (self.server.folder / "out", b"sandbox.writable"),
            (self.folder / "none/out", b"does not exist"),
        ):
            self.assertIn(words, self.server.upload("lines", sink_app(path=path)).expect(400).body)
