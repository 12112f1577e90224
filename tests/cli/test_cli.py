"""The `sakia` command: its arguments, what it prints, and how it ends."""

import contextlib
import gzip
import json
import os
import pty
import random
import select
import shlex
import signal
import subprocess
from pathlib import Path

from support import APPS, PATIENCE, SAKIA, TestCase, processes_in_session, sakia, wait_until

TOOLBOX = APPS / "toolbox"


def setUpModule():
    sakia("check", TOOLBOX, check=True)


def texts(*orders):
    return [word for order in orders for word in ("--text", order)]


def run(*arguments, **options):
    return sakia("run", TOOLBOX, *arguments, **options)


def read_line(pipe):
    """Reads no further than the line, and fails if it does not come."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([pipe], [], [], PATIENCE)[0], f"nothing came after {line!r}"
        byte = os.read(pipe.fileno(), 1)
        assert byte, f"the pipe ended after {line!r}"
        line += byte
    return line


class Arguments(TestCase):
    def test_version_and_help(self):
        self.assertRegex(sakia("--version").stdout, rb"^sakia \d+\.\d+\.\d+\n$")
        self.assertIn(b"check", sakia("--help", check=True).stdout)
        self.assertIn(b"--store-size SIZE", sakia("run", "--help", check=True).stdout)

    def test_a_wrong_command_gets_one_message(self):
        self.assert_fails(sakia(), 2, "command is missing", "run")
        self.assert_fails(sakia("rnu", TOOLBOX), 2, '"rnu"', 'did you mean "run"')
        self.assert_fails(sakia("run"), 2, "APP is missing")
        self.assert_fails(sakia("run", self.folder), 2, self.folder / "sakia.toml")
        self.assert_fails(sakia("graph", TOOLBOX, "--format", "png"), 2, "mermaid or dot")

    def test_a_wrong_option_gets_one_line(self):
        for arguments, word in [
            ("--imput x", 'did you mean "--input"'),
            ("--frobnicate", "--help"),
            ("words.txt", "--input"),
            ("--text", "--text"),
            ("--entry obye", 'did you mean "obey"'),
            ("--entry a --entry b", "--entry"),
            ("--entry=", "must not be empty"),
            ("--input /no/such/file", "/no/such/file"),
            ("--input /no/such", "No such file"),
            ("--input - --input -", "read once"),
            ("--stream --text x", "--stream"),
            ("--param name", "NAME=VALUE"),
            ("--timeout 5", "100ms"),
            ("--timeout 0s", "more than zero"),
            ("--executors 0", "1 to 1024"),
            ("--executors -1", "1 to 1024"),
            ("--executors 2x", "1 to 1024"),
            ("--shards 65", "1 to 64"),
            ("--store-size 1G", "2GiB"),
            ("--store-size 0", "more than zero"),
            ("--spill-quota lots", "--spill-quota"),
            ("--trace /no/such/folder/t.json", "/no/such/folder"),
            ("--plugin /no/such.so", "/no/such.so"),
        ]:
            with self.subTest(arguments):
                done = run(*arguments.split())
                self.assert_fails(done, 2, word)
                self.assertEqual(done.stderr.count(b"\n"), 1, done.stderr)

    def test_only_a_valid_app_replaces_an_older_trace(self):
        older = b"older " * 1000
        trace = self.write("trace.json", older)
        self.write("sakia.toml", 'name = "a"\nentry = "f"\nsource = "f.py"\nfunctions.f = {}')
        self.assert_fails(sakia("run", self.folder, "--trace", trace), 2, "f.py")
        self.assertEqual(trace.read_bytes(), older)
        self.assert_prints(run("--text", "hi", "--trace", trace), b"hi\n")
        self.assertIn("obey", [event["name"] for event in json.loads(trace.read_text())])

    def test_a_trace_never_replaces_an_input(self):
        file = self.write("data", "precious")
        self.assert_fails(run("--input", file, "--trace", file), 2, "overwrite")
        self.assertEqual(file.read_text(), "precious")


class Run(TestCase):
    def test_inputs_keep_their_order_keys_and_bytes(self):
        blob = random.Random(1).randbytes(300_000)
        arguments = ["--text", "a", "--input", self.write("in/b c.bin", blob), "--input", "-"]
        arguments += ["--text=d", "--input", self.write("empty", b"")]
        done = run("--entry", "describe", *arguments, stdin=b"\0piped\r\n")
        self.assert_prints(done, b"<>a<b c.bin>" + blob + b"<->\0piped\r\n<>d<empty>")

    def test_a_text_stays_as_typed(self):
        for text in [
            "",
            "[a,b]",
            "[]",
            "{}",
            "%%",
            "++",
            "--",
            "--help",
            "--x=",
            "-",
            "check",
            " ",
        ]:
            with self.subTest(text):
                done = run("--entry", "describe", "--text", text, "--text=", "--text", "z")
                self.assert_prints(done, f"<>{text}<><>z".encode())

    def test_no_inputs_is_a_request_too(self):
        self.assert_prints(run("--entry", "describe"), b"")

    def test_functions_see_parameters_variables_and_the_app_folder(self):
        params = ["--param", "a=first", "--param", "a=x=y", "--param", "b="]
        done = run(*params, *texts("param a", "param b", "param c", "env GREETING", "cwd"))
        self.assert_prints(done, f"x=y\n\nunset\na b=c\n{TOOLBOX}\n".encode())

    def test_the_result_comes_first_then_firings_in_their_order(self):
        done = run(*texts("window last", "singles sleep 200", "singles quick", "result"))
        self.assert_prints(done, b"result\nslept 200\nquick\nlast\n")

    def test_a_failed_firing_fails_the_run_but_not_the_others(self):
        done = run(*texts("singles fail early", "singles fine", "result"))
        self.assertEqual((done.returncode, done.stdout), (1, b"result\nfine\n"))
        self.assertIn(b"told to fail: early", done.stderr)

    def test_a_failed_request_prints_nothing(self):
        self.assert_fails(run(*texts("unseen", "fail now")), 1, "obey", "told to fail: now")

    def test_the_timeout_covers_the_request_and_the_drain(self):
        for order in ["sleep 600000", "window sleep 600000"]:
            with self.subTest(order):
                self.assert_fails(run("--timeout", "300ms", "--text", order), 1, "sakia: ")

    def test_a_large_result_arrives_whole(self):
        self.assert_prints(run("--text", "fill 30000000"), b"x" * 30_000_000)

    def test_persisted_objects_stay_in_the_data_folder(self):
        here = ["--data-dir", self.folder / "a"]
        self.assert_prints(run(*here, "--text", "keep this"), b"")
        self.assert_prints(run(*here, "--text", "load"), b"this\n")
        self.assert_prints(run("--data-dir", self.folder / "b", "--text", "load"), b"\n")

    def test_output_that_cannot_be_written_is_a_failure(self):
        with Path("/dev/full").open("wb") as full:
            self.assert_fails(run("--text", "x", stdout=full), 1, "No space left")
            self.assert_fails(sakia("graph", TOOLBOX, stdout=full), 1, "No space left")
        closed = run("--text", "x", stdout=None, preexec_fn=lambda: os.close(1))
        self.assert_fails(closed, 1, "Bad file descriptor")

    def test_a_signal_completes_the_trace_and_leaves_no_process(self):
        for number in [signal.SIGINT, signal.SIGTERM]:
            trace = self.folder / f"{number}.json"
            process = self.start("run", TOOLBOX, "--trace", trace, "--text", "window sleep 600000")
            self.assertIn(b"asleep", read_line(process.stderr))
            os.killpg(process.pid, number)
            self.assertEqual(process.wait(PATIENCE), -number)
            self.assertIn("obey", [event["name"] for event in json.loads(trace.read_text())])
            wait_until(lambda p=process: not any(processes_in_session(p.pid)), "all have ended")

    def test_a_long_run_shows_progress_on_a_terminal_only(self):
        self.assertEqual(run("--text", "sleep 1500").stderr.splitlines()[1:], [])
        screen, terminal = pty.openpty()
        process = self.start(
            "run", TOOLBOX, "--text", "sleep 2500", stderr=terminal, env={"TERM": "xterm"}
        )
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError), os.fdopen(screen, "rb", buffering=0) as reader:
            while part := reader.read(1000):
                shown += part
        self.assertRegex(shown, rb"\ds: 0 done, 1 running")
        self.assertTrue(shown.endswith(b"\r\x1b[K"), shown)
        self.assertEqual(process.stdout.read(), b"slept 2500\n")


class Stream(TestCase):
    def test_every_line_is_answered_once(self):
        lines = [b"line %d" % number for number in range(50_000)]
        done = run("--stream", stdin=b"\n".join(lines), check=True)
        self.assertEqual(sorted(done.stdout.splitlines()), sorted(lines))

    def test_every_line_is_answered_once_by_several_shards(self):
        lines = [b"line %d" % number for number in range(20_000)]
        done = run("--stream", "--shards", "4", stdin=b"\n".join(lines), check=True)
        self.assertEqual(sorted(done.stdout.splitlines()), sorted(lines))

    def test_text_as_people_save_it_gives_the_same_requests(self):
        saved = b"\xef\xbb\xbfa\r\n\r\n \t\r\n\nb c \r\nd"
        done = run("--stream", "--entry", "describe", stdin=saved, check=True)
        self.assertEqual(sorted(done.stdout.split(b"<>")), [b"", b"a", b"b c ", b"d"])
        self.assert_prints(run("--stream"), b"")
        for other in (gzip.compress(saved), "a\r\rb c \rd".encode("utf-16")):
            again = run("--stream", "--entry", "describe", stdin=other, check=True)
            self.assertEqual(sorted(again.stdout.split(b"<>")), [b"", b"a", b"b c ", b"d"])
        unmarked = "a line\n".encode("utf-16-le")
        self.assert_fails(run("--stream", stdin=unmarked), 2, "standard input", "byte-order mark")

    def test_replies_come_while_the_input_is_open(self):
        process = self.start("run", TOOLBOX, "--stream", bufsize=0)
        for written, reply in [
            (b"sleep 600000\nquick\nha", b"quick\n"),
            (b"lf\r\nsingles fir", b"half\n"),
            (b"ed\n", b"fired\n"),
            (b"old mac\r", b"old mac\n"),
        ]:
            process.stdin.write(written)
            self.assertEqual(read_line(process.stdout), reply)

    def test_a_failed_line_is_reported_and_the_rest_go_on(self):
        too_long = b"x" * (64 * 2**20 + 1)
        done = run("--stream", stdin=b"\nfail here\n" + too_long + b"\nwindow drained\n")
        self.assertEqual((done.returncode, done.stdout), (1, b"drained\n"))
        self.assertRegex(done.stderr, rb"line 2: .*told to fail: here")
        self.assertRegex(done.stderr, rb"line 3: .*64 MiB")

    def test_the_timeout_is_for_each_line(self):
        process = self.start("run", TOOLBOX, "--stream", "--timeout", "1s", bufsize=0)
        process.stdin.write(b"sleep 600000\n")
        while b"line 1: " not in read_line(process.stderr):
            pass
        self.assertEqual(process.communicate(b"later\n", PATIENCE)[0], b"later\n")
        self.assertEqual(process.returncode, 1)

    def test_a_reader_that_stalls_stops_the_input_and_one_that_leaves_ends_the_run(self):
        process = self.start("run", TOOLBOX, "--stream", bufsize=0)
        written = 0
        while select.select([], [process.stdin], [], 1 if written > 2**18 else PATIENCE)[1]:
            written += process.stdin.write(b"y" * 999 + b"\n")
            self.assertLess(written, 10_000_000)
        process.stdout.close()
        self.assertEqual(process.wait(PATIENCE), 1)
        self.assertIn(b"Broken pipe", process.stderr.read())


class Graph(TestCase):
    def test_draws_sends_triggers_failures_and_reruns_without_the_code(self):
        manifest = """
            name = "shop"
            source = "unwritten.cpp"
            entry = "pay"
            [functions]
            pay = { sends = ["paid"], on_failure = "unpaid" }
            ship = {}
            [[triggers]]
            bucket = "paid"
            kind = "custom"
            type = "session"
            gap = "5s"
            late = "unpaid"
            run = "ship"
            rerun = { source = "pay", after = "100ms" }
            """
        self.write("sakia.toml", manifest)
        mermaid = """
            flowchart LR
              f0[["pay"]]
              f1["ship"]
              b0[("paid")]
              b1[("unpaid")]
              f0 --> b0
              f0 -.->|"on_failure"| b1
              b0 -->|"session gap=5s"| f1
              b0 -.->|"late"| b1
              b0 -.->|"rerun after 100ms"| f0
            """
        self.assert_prints(sakia("graph", self.folder), self.write("right", mermaid).read_bytes())
        dot = sakia("graph", self.folder, "--format", "dot", check=True).stdout
        self.assertTrue(dot.startswith(b'digraph "shop" {\n') and dot.endswith(b"}\n"), dot)
        self.assertIn(b'  b0 -> f1 [label="session gap=5s"];\n', dot)

    def test_names_stay_text(self):
        name = json.dumps('"]<b>&\\N\n`x`')
        self.write("sakia.toml", f"name = 'a'\nentry = {name}\n[functions.{name}]")
        self.assertEqual(
            sakia("graph", self.folder).stdout.splitlines()[1:],
            [b'  f0[["#92;#34;#93;#60;b#62;#38;#92;#92;N#92;n#96;x#96;"]]'],
        )
        self.assertIn(
            rb'f0 [label="\\\"]<b>&amp;\\\\N\\n`x`", ',
            sakia("graph", self.folder, "--format", "dot").stdout,
        )


class New(TestCase):
    def test_the_command_that_it_suggests_works(self):
        app = self.folder / 'deep/it\'s "new"'
        suggested = shlex.split(sakia("new", app, check=True).stdout.decode().splitlines()[-1])
        done = subprocess.run([SAKIA, *suggested[1:]], capture_output=True, timeout=PATIENCE)
        self.assert_prints(done, b"HELLO WORLD\n")
        self.assert_prints(sakia("run", app, "--text", ""), b"")
        valid = b"it-s--new- is valid: 3 functions, 2 buckets, 2 triggers\n"
        self.assert_prints(sakia("check", ".", cwd=app), valid)

    def test_it_overwrites_nothing(self):
        mine = self.write("app.cpp", "mine")
        self.assert_fails(sakia("new", self.folder), 2, "app.cpp", "exists")
        self.assert_fails(sakia("new", mine), 2, "cannot make the folder")
        self.assertEqual(list(self.folder.iterdir()), [mine])
        self.assertEqual(mine.read_text(), "mine")
