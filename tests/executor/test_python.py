"""Functions in Python."""

import json
import subprocess
import textwrap
import tomllib

from support import ROOT, TestCase, sakia

DEBIAN = "/usr/bin/python3"  # It has NumPy and msgpack, which the one on PATH may lack.
THEN = """
    functions = { first.sends = ["next", "side"], second = {} }
    triggers = [{ bucket = "next", kind = "immediate", run = "second" }]
"""
LOOP = """
    functions = { first = { sends = ["again"], attempts = 1 } }
    triggers = [{ bucket = "again", kind = "immediate", run = "first" }]
"""
HELLO = """
    @sakia.function
    def first(ctx):
        ctx.reply("hello")
"""


class PythonCase(TestCase):
    def make(self, code, graph="functions.first = {}", python=DEBIAN, source='"app.py"'):
        """Writes an app whose entry is `first`."""
        head = f'name = "{self.folder.name}"\nentry = "first"\nsource = {source}\n'
        head += f'python = "{python}"\n' if python is not None else ""
        self.write("sakia.toml", head + textwrap.dedent(graph))
        self.write("app.py", "import os, sys, time, sakia\n" + textwrap.dedent(code))

    def run_app(self, *arguments, **options):
        return sakia("run", self.folder, "--data-dir", self.folder / "data", *arguments, **options)

    def assert_refused(self, *words):
        for done in (self.run_app(), sakia("check", self.folder)):
            self.assert_fails(done, 2, *words)
            self.assertEqual(done.stderr.count(str(words[0]).encode()), 1, done.stderr)


class Trace(PythonCase):
    def errors(self, *arguments):
        trace = self.folder / "trace.json"
        self.run_app("--trace", trace, *arguments, check=True)
        spans = [event for event in json.loads(trace.read_text()) if event["ph"] == "X"]
        return [span["args"]["error"] for span in spans if "error" in span["args"]]

    def test_an_attempt_that_is_killed_says_why(self):
        code = """
            @sakia.function
            def first(ctx):
                ctx.send("next", ctx.input())

            @sakia.function
            def second(ctx):
                if ctx.attempt() == 1:
                    exec(ctx.input().text())
        """
        self.make(code, THEN.replace("second = {}", 'second.timeout = "500ms"'))
        self.assertEqual(self.errors("--text", "time.sleep(60)"), ["timed out after 500ms"])
        self.assertEqual(
            self.errors("--text", "os.kill(os.getpid(), 9)"), ["was killed by SIGKILL"]
        )

    def test_an_attempt_that_has_lost_says_so(self):
        code = """
            @sakia.function
            def first(ctx):
                time.sleep(60 if ctx.attempt() == 1 else 0)
                ctx.send("next", "")

            @sakia.function
            def second(ctx):
                time.sleep(2)
        """
        self.make(code, THEN.replace(" }]", ', rerun = { source = "first", after = "50ms" } }]'))
        self.assertEqual(self.errors(), ["was stopped, because it no longer mattered"])


class Calls(PythonCase):
    def test_objects_keep_their_bytes_and_labels(self):
        code = r"""
            from datetime import UTC, datetime

            @sakia.function
            def first(ctx):
                out = ctx.create(ctx.input().size() + 500)
                out.shrink(ctx.input().size())
                out.bytes()[:] = ctx.input().bytes()
                ctx.send("next", out, key=b"\xff\0k", group="é", event_time=86_400_001)

            @sakia.function
            def second(ctx):
                [got] = ctx.inputs()
                assert (got.key(), got.group()) == ("\udcff\0k", "é")
                assert got.event_time() == datetime(1970, 1, 2, 0, 0, 0, 1000, UTC)
                assert got.bytes().readonly
                half = got.size() // 2
                ctx.reply(got.slice(half, got.size() - half), key=sakia.ordinal(10))
                ctx.reply(got.slice(0, half).text(), key=sakia.ordinal(9))
        """
        self.make(code, THEN, python=None)
        for size in (0, 1, 256, 257, 600, 3_000_000):
            with self.subTest(size):
                data = (bytes(range(255, 0, -1)) * (size // 255 + 1))[:size]
                self.assert_prints(self.run_app("--input", self.write("input", data)), data)

    def test_look_ups_and_the_attempt(self):
        code = """
            @sakia.function
            def first(ctx):
                runs = int(last.text()) + 1 if (last := ctx.load("side", "runs")) else 1
                ctx.send("side", str(runs), key="runs", persist=True)
                ctx.send("next", ctx.request_id())

            @sakia.function
            async def second(ctx):
                assert ctx.get("side", "other") is None and ctx.param("other") is None
                assert ctx.invocation_id().startswith(ctx.input().text()) and not ctx.cancelled()
                words = ctx.function_name(), ctx.attempt(), ctx.param("p")
                ctx.reply(f"{words} {ctx.get('side', 'runs').text()}")
        """
        self.make(code, THEN)
        self.assert_prints(self.run_app("--param", "p=q"), b"('second', 1, 'q') 1")
        self.assert_prints(self.run_app("--param", "p="), b"('second', 1, '') 2")

    def test_expect(self):
        code = """
            @sakia.function
            def first(ctx):
                ctx.expect("next", 2, group="g")
                ctx.expect("next", (key for key in "dc"))
                ctx.expect("next", [])
                for key, group in zip("cadb", ["", "g", "", "g"]):
                    ctx.send("next", key, key=key, group=group)

            @sakia.function
            def second(ctx):
                text = "".join(got.text() for got in ctx.inputs())
                ctx.reply(f"[{text}]", key=text)
        """
        self.make(code, THEN.replace("immediate", "dynamic_join"))
        self.assert_prints(self.run_app(), b"[][ab][cd]")

    def test_threads_share_the_context(self):
        code = """
            from concurrent.futures import ThreadPoolExecutor

            @sakia.function
            def first(ctx):
                with ThreadPoolExecutor(4) as pool:
                    list(pool.map(lambda n: ctx.reply(f"{n:300}", key=f"{n:3}"), range(999)))
        """
        self.make(code)
        self.assert_prints(self.run_app(), b"".join(b"%300d" % n for n in range(999)))

    def test_numpy_works_in_shared_memory(self):
        code = """
            import numpy as np

            def mapping_of(array):
                for line in open("/proc/self/maps"):
                    start, end = (int(word, 16) for word in line.split()[0].split("-"))
                    if start <= array.ctypes.data < end:
                        return line.split()[1]

            @sakia.function
            def first(ctx):
                out = ctx.create(8 * 10**6)
                numbers = np.frombuffer(out.bytes())
                numbers[:] = np.arange(10**6)
                assert mapping_of(numbers) == "rw-s"
                del numbers
                ctx.send("next", out)

            @sakia.function
            def second(ctx):
                numbers = np.frombuffer(ctx.input().bytes())
                assert mapping_of(numbers) == "r--s" and not numbers.flags.writeable
                ctx.reply(f"{numbers.sum():.0f}")
                ctx.reply(np.array([[97, 99], [98, 100]], np.uint8).T)
                ctx.reply_value([np.int64(1), np.arange(2)])
        """
        self.make(code, THEN)
        # The store has no room for a second copy.
        done = self.run_app("--store-size", "12MB", "--spill-quota", "0")
        self.assert_prints(done, b"499999500000abcd\x92\x01\x92\x00\x01")

    def test_values_cross_to_cpp_and_back(self):
        self.write(
            "twice.cpp",
            """
            #include <sakia/function.hpp>
            #include <unistd.h>

            struct Order {
              std::string item;
              std::map<int, double> prices;
              int process = 0;
              MSGPACK_DEFINE_MAP(item, prices, process)
            };

            SAKIA_FUNCTION(twice, ctx) {
              auto order = ctx.input().as<Order>();
              order.prices[2] = 2 * order.prices.at(1);
              order.process -= getpid();
              ctx.send_value("back", order);
            }
            """,
        )
        code = """
            @sakia.function
            def first(ctx):
                assert "msgpack" not in sys.modules
                ctx.send_value("over", {"item": "té", "prices": {1: 0.25}, "process": os.getpid()})

            @sakia.function
            def last(ctx):
                ctx.reply(repr(ctx.input().value()))
        """
        graph = """
            functions = { first.sends = ["over"], twice.sends = ["back"], last = {} }
            triggers = [
              { bucket = "over", kind = "immediate", run = "twice" },
              { bucket = "back", kind = "immediate", run = "last" },
            ]
        """
        self.make(code, graph, source='["app.py", "twice.cpp"]')
        expected = "{'item': 'té', 'prices': {1: 0.25, 2: 0.5}, 'process': 0}"
        self.assert_prints(self.run_app(), expected.encode())

    def test_misuse_is_fatal_and_says_where(self):
        cases = {
            'ctx.send("nxt", "")': 'did you mean "next"?',
            'ctx.send("next", 7)': "this int is none",
            'ctx.send("next", "", key=7)': "sakia.ordinal",
            'ctx.send("next", "", event_time=10**16)': "out of range",
            'ctx.expect("next", 1)': "no dynamic_join",
            'ctx.expect("next", "key")': "in a list",
            "ctx.create(-1)": "negative",
            "ctx.create(2**62)": "store",
            "ctx.create(3).shrink(4)": "would grow",
            "ctx.reply(out := ctx.create(999)), ctx.reply(out)": "that it has sent",
            "ctx.reply(out := ctx.create(9)), out.bytes()": "that it has sent",
            "ctx.input().slice(1, 999)": "past the end",
        }
        code = """
            @sakia.function
            def first(ctx):
                print("ran")
                eval(ctx.input().text())
            second = first
        """
        self.make(code, THEN)
        for call, words in cases.items():
            with self.subTest(call):
                done = self.run_app("--text", call)
                self.assert_fails(done, 1, words, 'app.py", line 6, in first')
                self.assertEqual(done.stderr.count(b"ran\n"), 1)
        self.assert_fails(self.run_app(), 1, "no inputs")

    def test_a_returned_value_is_not_dropped_in_silence(self):
        self.make("first = sakia.function(lambda ctx: 'hello')")
        self.assert_fails(self.run_app(), 1, "type str", "ctx.reply")


class Faults(PythonCase):
    def test_a_traceback_reaches_the_caller(self):
        code = """
            def divide(n):
                return 1 / n

            @sakia.function
            def first(ctx):
                try:
                    divide(0)
                except ZeroDivisionError as error:
                    raise KeyError("k\\udcff") from error
        """
        self.make(code)
        done = self.run_app(env={"SAKIA_LOG": "off"})
        self.assert_fails(done, 1, "after 3 attempts: KeyError", "line 4, in divide", "1 / n")
        self.assertNotIn(b"sakia_host", done.stderr)

    def test_each_kind_of_failure_costs_one_attempt(self):
        code = """
            import ctypes
            print("imported", end="")

            @sakia.function
            def first(ctx):
                ctx.reply(str(ctx.attempt()))
                print("attempt", ctx.attempt())
                if ctx.attempt() == 1: raise ValueError("wrong")
                if ctx.attempt() == 2: sys.exit(0)
                if ctx.attempt() == 3: os._exit(0)
                if ctx.attempt() == 4: ctypes.string_at(0)
                if ctx.attempt() == 5: time.sleep(600)
                if ctx.attempt() == 6: first(ctx)
                print("no newline", end="")
        """
        self.make(code, 'functions.first = { attempts = 7, timeout = "2s", backoff = "1ms" }')
        done = self.run_app(env={"SAKIA_LOG": "info"})
        self.assert_prints(done, b"7")
        log = done.stderr.decode()
        causes = "ValueError: wrong", "SystemExit", "status 0", "SIGSEGV", "timed out", "Recursion"
        for words in (*causes, "attempt 3\n", "line 13 in first", "no newline"):
            self.assertIn(words, log)
        self.assertEqual(log.count("imported"), 1)

    def test_a_lost_zygote_imports_again(self):
        code = """
            print("imported")

            @sakia.function
            def first(ctx):
                if ctx.attempt() == 1:
                    os.kill(os.getppid(), 9)
                    time.sleep(600)
                ctx.reply("again")
        """
        self.make(code)
        done = self.run_app()
        self.assert_prints(done, b"again")
        self.assertEqual(done.stderr.count(b"imported"), 2)


class Views(PythonCase):
    def count_processes(self, statement, size):
        """Runs it in each of 6 hops with one attempt, on objects that all differ."""
        code = f"""
            import numpy as np
            kept = []

            @sakia.function
            def first(ctx):
                hop = len(ctx.input().key())
                assert not kept, "a view outlived its function"
                ctx.reply(f"{{os.getpid()}} ") if hop == 6 else print("in", os.getpid())
                if hop < 6:
                    out = ctx.create({size})
                    out.bytes()[:] = bytes([hop]) * {size}
                    assert hop == 0 or ctx.input().bytes() == bytes([hop - 1]) * {size}
                    view, writable = ctx.input().bytes(), out.bytes()
                    {statement}
                    ctx.send("again", out, key="k" * (hop + 1))
        """
        self.make(code, LOOP)
        done = self.run_app("--text", "start")
        self.assertEqual(done.returncode, 0, done.stderr.decode())
        lines = done.stderr.splitlines()
        processes = {line for line in lines if line.startswith(b"in ")}
        self.assertEqual(sum(b"kept a view" in line for line in lines), len(processes) > 1)
        return len(processes)

    def test_an_executor_that_keeps_one_runs_nothing_more(self):
        holds = (
            "view",
            "view[1:]",
            "view.obj",
            "writable",
            "np.frombuffer(view, np.uint8)[1:]",
            "np.ndarray(1, np.uint8, view)",
        )
        for hold in holds:
            for size in (10, 700_000):
                with self.subTest(hold, size=size):
                    self.assertEqual(self.count_processes(f"kept.append({hold})", size), 6)

    def test_garbage_does_not_count(self):
        self.assertEqual(self.count_processes("cycle = [view]; cycle.append(cycle)", 1000), 1)

    def test_an_exception_lets_go_of_its_frames(self):
        code = """
            @sakia.function
            def first(ctx):
                view = ctx.input().bytes()
                ctx.input().value()
        """
        self.make(code)
        done = self.run_app("--text", "not one value")
        self.assert_fails(done, 1, "sakia.Error: not a msgpack value")
        self.assertNotIn(b"kept a view", done.stderr)

    def test_a_thread_that_outlives_its_function_cannot_write_to_the_store(self):
        code = """
            import threading

            @sakia.function
            def first(ctx):
                view = ctx.create(600_000).bytes()
                zeros = os.open("/dev/zero", os.O_RDONLY)
                threading.Thread(target=os.readv, args=(zeros, [view] * 1000)).start()
                ctx.send("next", "")

            @sakia.function
            def second(ctx):
                out = ctx.create(600_000)
                out.bytes()[:] = b"x" * 600_000
                time.sleep(0.1)
                ctx.reply(out)
        """
        self.make(code, THEN)
        done = self.run_app()
        self.assert_prints(done, b"x" * 600_000)
        self.assertIn(b"kept a view", done.stderr)

    def test_replacing_executors_charges_nobody(self):
        code = """
            kept = []

            @sakia.function
            def first(ctx):
                for n in range(3000):
                    ctx.send("next", f"{n:300}")

            @sakia.function
            def second(ctx):
                assert not kept
                n = int(ctx.input().text())
                if n % 20 == 0:
                    kept.append(ctx.input().bytes())
                if n % 40 == 0:
                    raise sakia.Fatal("on purpose")
                ctx.reply(".")

            @sakia.function
            def failed(ctx):
                assert "on purpose" in ctx.input().text()
                ctx.reply("!", key="last")
        """
        graph = """
            functions.first.sends = ["next"]
            functions.second = { attempts = 1, on_failure = "failures" }
            functions.failed.attempts = 1
            triggers = [
              { bucket = "next", kind = "immediate", run = "second" },
              { bucket = "failures", kind = "by_name", key = "error", run = "failed" },
            ]
        """
        self.make(code, graph)
        self.assert_prints(self.run_app(), b"." * 2925 + b"!" * 75)

    def test_a_view_cannot_change_what_was_sent(self):
        code = """
            @sakia.function
            def first(ctx):
                size = int(ctx.input().text())
                views = []
                for letter in b"ab":
                    out = ctx.create(size)
                    views.append(out.bytes())
                    views[-1][:] = bytes([letter]) * size
                    ctx.reply(out)
                assert views[0] == b"a" * size
                for view in views:
                    view[:] = b"!" * size
        """
        self.make(code)
        for size in (10, 1000, 2_000_000):
            with self.subTest(size):
                self.assert_prints(self.run_app("--text", size), b"a" * size + b"b" * size)

    def test_what_else_is_kept_refuses_to_work(self):
        code = """
            kept = []

            @sakia.function
            def first(ctx):
                kept.extend([ctx, ctx.input(), ctx.create(999)])
                ctx.send("next", "other")

            @sakia.function
            def second(ctx):
                old, seen, out = kept
                for use in old.input, seen.text, out.bytes, lambda: ctx.reply(seen):
                    try:
                        use()
                    except sakia.Fatal as error:
                        ctx.reply(str("has returned" in str(error)))
                kept.clear()
        """
        self.make(code, THEN)
        self.assert_prints(self.run_app("--text", "mine"), b"True" * 4)


class Loading(PythonCase):
    def test_each_module_is_imported_once(self):
        self.write("pack/__init__.py", "")
        self.write("pack/words.py", "WORD = 'hello'")
        self.write("pack/more.py", "from .words import WORD\nfrom app import first\nprint('more')")
        code = """
            print("app")

            @sakia.function
            def first(ctx):
                import pack.more
                ctx.reply(pack.more.WORD)
        """
        self.make(code, source='["./pack/more.py", "app.py"]')
        done = self.run_app()
        self.assert_prints(done, b"hello")
        self.assertEqual(done.stderr, b"app\nmore\n")
        self.assertEqual(list(self.folder.rglob("__pycache__")), [])

    def test_any_name_and_form_of_file(self):
        code = ("\ufeffimport sakia" + textwrap.dedent(HELLO)).replace("\n", "\r\n").encode()
        for name in ("types.py", "sakia.py", "my app.v2.py", "src/deep.py"):
            with self.subTest(name):
                self.make("", source=f'"{name}"')
                file = self.write(name, code)
                self.assert_prints(self.run_app(), b"hello")
                file.unlink()

    def test_code_that_does_not_load(self):
        cases = {
            "import absent": ("cannot import", "No module named 'absent'", 'app.py", line 2'),
            "def first(:": ("cannot import", "SyntaxError", 'app.py", line 2'),
            "sys.exit(3)": ("cannot import", "SystemExit: 3"),
            "os._exit(3)": ("exited with status 3",),
            "def first(ctx): pass": ('no function "first"', "@sakia.function", "sakia.toml:5"),
            HELLO.replace("first", "frist"): ('did you mean "frist"?',),
        }
        for code, words in cases.items():
            with self.subTest(code):
                self.make(code)
                self.assert_refused(*words)

    def test_a_virtual_environment(self):
        subprocess.run([DEBIAN, "-m", "venv", "--without-pip", self.folder / "env"], check=True)
        [packages] = self.folder.glob("env/lib/*/site-packages")
        (packages / "only_here.py").write_text("")
        (packages / "sakia.py").write_text("raise ImportError('another release')")
        for python in ("env", "./env/", "env/bin/python", self.folder / "env"):
            with self.subTest(python):
                self.make("import only_here" + textwrap.dedent(HELLO), python=python)
                self.assert_prints(self.run_app(), b"hello")
        self.make(HELLO.replace("reply", "reply_value"), python="env")
        self.assert_fails(self.run_app(), 1, "need the package msgpack", "env/bin/python3")

    def test_an_interpreter_that_is_missing_or_old(self):
        for python in ("python3.absent", "./absent", "./"):
            with self.subTest(python):
                self.make(HELLO, python=python)
                self.assert_refused("cannot start the Python", "sakia.toml:4", "No such file")
        self.write("old/sitecustomize.py", "import sys; sys.version_info = (3, 9, 2)")
        self.make(HELLO, 'functions.first = {}\nenv.PYTHONPATH = "old"')
        self.assert_refused("too old", "sakia.toml:4", "3.9", "3.11 or newer")

    def test_the_package_has_the_release_s_version(self):
        project = tomllib.loads((ROOT / "sdk/python/pyproject.toml").read_text())["project"]
        self.assertIn(project["version"].encode(), sakia("--version").stdout.split())


class Ensemble(TestCase):
    def classify(self, *params):
        options = [word for param in params for word in ("--param", param)]
        return sakia("run", ROOT / "apps/ensemble", "--text", "0,5 -4,-3 4,-2", *options)

    def test_three_of_four_are_enough(self):
        for params in ((), ("slow=gaussian",), ("broken=least_squares",)):
            with self.subTest(params):
                self.assert_prints(self.classify(*params), b"north\nwest\neast\n")

    def test_two_are_not(self):
        done = sakia(
            *("run", ROOT / "apps/ensemble", "--text", "0,0", "--timeout", "2s"),
            *("--param", "slow=gaussian", "--param", "broken=least_squares"),
        )
        self.assert_fails(done, 1, "this model is broken", "deadline")
