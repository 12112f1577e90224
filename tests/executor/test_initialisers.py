"""An executor behaves like a fresh process that ran the initialiser."""

import subprocess
import textwrap

from executor_support import SLOWER, ExecutorCase
from server_support import Server
from support import ROOT, SAKIA, wait_until

# The first attempt ends its executor, so the two run in different ones.
TWICE = 'functions.first = { attempts = 2, backoff = "1ms", timeout = "60s" }'
IN_TWO_EXECUTORS = """
print("imported")

@sakia.function
def first(ctx):
    print("saw", repr(look()))
    if ctx.attempt() == 1:
        os._exit(1)
"""


def seen(log):
    return [line[4:] for line in log.decode().splitlines() if line.startswith("saw ")]


class PythonCase(ExecutorCase):
    def look_twice(self, top_level, expression, why=None):
        """Gives what two executors make of it. They must be forks unless `why` says otherwise."""
        code = f"{textwrap.dedent(top_level)}\nlook = lambda: {expression}\n{IN_TWO_EXECUTORS}"
        self.make("py", code, TWICE)
        done = self.run_app("--executors", 1)
        self.assert_prints(done, b"")
        log = done.stderr
        self.assertEqual(log.count(SLOWER), 1 if why else 0, log)
        self.assertEqual(log.count(b"imported") > 1, bool(why), log)
        self.assertIn((why or "").encode(), log)
        first, second = seen(log)
        return first, second


class Leftovers(PythonCase):
    def test_each_executor_has_its_own(self):
        self.write("app/lines.txt", "one\ntwo\n")
        cases = [
            (
                "from concurrent.futures import ThreadPoolExecutor\n"
                "pool = ThreadPoolExecutor(1); pool.submit(int).result()",
                "pool.submit(abs, -7).result(20)",
                "7",
                "leaves threads",
            ),
            ("file = open('lines.txt', 'rb', 0)", "file.readline()", r"b'one\n'", "lines.txt"),
            (
                "import sqlite3; db = sqlite3.connect('db'); db.execute('pragma user_version')",
                "db.execute('select 1').fetchone()",
                "(1,)",
                "db open",
            ),
            (
                "import socket; a, b = socket.socketpair(); a.send(b'xy')",
                "b.recv(1)",
                "b'x'",
                "a socket",
            ),
            ("r, w = os.pipe(); os.write(w, b'xy')", "os.read(r, 1)", "b'x'", "a pipe"),
            (
                "import subprocess; child = subprocess.Popen(['sleep', '600'])",
                "(child.kill(), child.wait())",
                "(None, -9)",
                "a child process",
            ),
            (
                "import multiprocessing; lock = multiprocessing.Lock()",
                "lock.acquire(False)",
                "True",
                "mapped as shared",
            ),
            ("signal.alarm(1000)", "signal.getitimer(signal.ITIMER_REAL)[0] > 0", "True", "timer"),
        ]
        for top_level, expression, value, why in cases:
            with self.subTest(why):
                self.assertEqual(self.look_twice(top_level, expression, why), (value, value))

    def test_what_has_ended_or_suits_forks_keeps_them(self):
        top_level = """
            import asyncio, logging, multiprocessing, subprocess, threading, uuid
            import numpy as np
            np.ones((300, 300)) @ np.ones((300, 300))
            thread = threading.Thread(target=int); thread.start(); thread.join()
            subprocess.run(["true"])
            open("app.py").read()
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        """
        ignored = "'SigIgn' in (s := open('/proc/self/status').read()) and s.split('SigIgn:')[1]"
        looks = self.look_twice(top_level, f"int(({ignored})[:17], 16) >> signal.SIGCHLD - 1 & 1")
        self.assertEqual(looks, ("1", "1"))

    def test_a_thread_of_an_import_runs_between_calls(self):
        code = """
            import queue, threading
            jobs = queue.Queue()
            def work():
                name = jobs.get()
                time.sleep(0.2)
                open(name, "w").close()
            threading.Thread(target=work).start()
            first = sakia.function(lambda ctx: jobs.put(ctx.input().text()))
        """
        self.make("py", code)
        process = self.start("run", self.app, "--stream", "--executors", 1)
        process.stdin.write(f"{self.folder}/done\n".encode())
        process.stdin.flush()
        wait_until((self.folder / "done").exists, "the thread has done its job", 60)

    def test_what_a_function_writes_to_an_import_s_file_is_not_lost(self):
        self.make(
            "py", "log = open('log', 'a')\nfirst = sakia.function(lambda _: print(1, file=log))"
        )
        self.stream(*range(5), executors=2)
        self.assertEqual((self.app / "log").read_text(), "1\n" * 5)

    def test_nor_is_what_goes_to_a_file_of_an_initialiser_in_cpp(self):
        code = """
            static std::FILE* file;
            SAKIA_INIT() { file = std::fopen("log", "a"); }
            SAKIA_FUNCTION(first, ctx) { std::fputs("1\\n", file); }
        """
        self.make("cpp", code)
        self.stream(*range(5), executors=2)
        self.assertEqual((self.app / "log").read_text(), "1\n" * 5)

    def test_nor_is_what_the_import_or_a_failing_function_writes(self):
        code = """
            log = open("log", "a")
            print("loaded", file=log)
            @sakia.function
            def first(ctx):
                print("failing", file=log)
                raise sakia.Fatal("no")
        """
        self.make("py", code)
        self.assert_fails(self.run_app("--executors", 1), 1, "no")
        self.assertIn("loaded\nfailing\n", (self.app / "log").read_text())

    def test_an_import_that_fails_only_in_executors_says_why(self):
        code = """
            file = open("once", "x")
            first = sakia.function(lambda ctx: None)
        """
        self.make("py", code)
        self.assert_fails(
            self.run_app("--executors", 1), 1, "no executor starts", "FileExistsError"
        )

    def test_in_a_sandbox_beside_javascript_and_after_a_sleep(self):
        manifest = """
            name = "both"
            source = ["app.py", "app.js"]
            entry = "first"
            functions = { first.sends = ["next"], second = {} }
            triggers = [{ bucket = "next", kind = "immediate", run = "second" }]
        """
        python = """
            import os, sakia
            file = open("word.txt", "rb", 0)

            @sakia.function
            def first(ctx):
                word = file.read()
                if ctx.attempt() == 1:
                    os.kill(os.getppid(), 9)
                    os.read(os.pipe()[0], 1)
                ctx.send("next", word)
        """
        script = "export function second(ctx) { ctx.reply(ctx.input().text() + '!'); }"
        files = {"sakia.toml": manifest, "app.py": python, "app.js": script, "word.txt": "hi"}
        with Server() as server:
            server.deploy("both", files)
            self.assertEqual(server.call("both").expect(200).body, b"hi!")
            self.assertEqual(server.log().count(SLOWER.decode()), 1)


class Generators(PythonCase):
    ALL = "[random.random(), np.random.rand(), own.random(), rng.random(), old.rand()]"
    IMPORTS = "import random\nimport numpy as np\n"

    def test_unseeded_ones_differ_between_forks(self):
        top_level = """
own, rng, old = random.Random(), np.random.default_rng(), np.random.RandomState()
sequence = np.random.SeedSequence()
child = np.random.Generator(np.random.Philox(sequence.spawn(1)[0]))
"""
        more = "[child.random(), int(sequence.spawn(1)[0].generate_state(1, 'u8')[0])]"
        looks = self.look_twice(self.IMPORTS + top_level, f"{self.ALL} + {more}")
        for first, second in zip(*map(eval, looks), strict=True):
            self.assertNotEqual(first, second)
        self.assertNotEqual(*self.look_twice(self.IMPORTS, "np.random.rand()"))

    def test_a_package_s_passing_draws_keep_forks(self):
        package = """
            import tempfile
            import numpy as np
            example, folder = np.random.default_rng().random(), tempfile.gettempdir()
            rng = np.random.default_rng()
        """
        self.write("app/site-packages/science.py", package)
        top_level = "sys.path.append(os.path.abspath('site-packages')); import science"
        self.assertNotEqual(*self.look_twice(top_level, "science.rng.random()"))

    def test_seeded_ones_stay_as_seeded(self):
        top_level = """
random.seed(1); np.random.seed(2); random.random(); np.random.rand()
own, rng, old = random.Random(3), np.random.default_rng(2**127 + 4), np.random.RandomState(5)
"""
        program = f"{self.IMPORTS}{top_level}print({self.ALL}, end='')"
        fresh = subprocess.check_output(["/usr/bin/python3", "-c", program], text=True)
        self.assertEqual(self.look_twice(self.IMPORTS + top_level, self.ALL), (fresh, fresh))

    def test_what_an_import_draws_differs_too(self):
        draws = {
            "random.random()": "the module random",
            "random.Random().random()": "app.py:",
            "np.random.default_rng(np.random.randint(2**62)).random()": "NumPy",
            "os.urandom(8)": "app.py:",
            "open('/dev/urandom', 'rb').read(8)": "random numbers",
        }
        for draw, why in draws.items():
            with self.subTest(draw):
                self.assertNotEqual(*self.look_twice(f"{self.IMPORTS}drawn = {draw}", "drawn", why))


class Cpp(ExecutorCase):
    CODE = """
        #include <pthread.h>
        #include <sys/random.h>
        #include <cstdio>
        #include <random>
        #include <thread>

        static bool is(std::string_view name) { return name == std::getenv("CASE"); }
        static std::mt19937_64 engine{is("global") ? std::random_device{}() : 1};
        static long sum() {
          long total = 0;
        #pragma omp parallel for num_threads(2) reduction(+ : total)
          for (long i = 0; i < 100; ++i) total += i;
          return total;
        }

        SAKIA_INIT() {
          std::puts("initialised");
          if (is("openmp")) sum();
          if (is("device")) engine.seed(std::random_device{}());
          if (long seed = 0; is("getrandom") && getrandom(&seed, sizeof seed, 0)) engine.seed(seed);
          if (is("pool")) {  // As OpenBLAS has.
            static std::jthread worker{[](std::stop_token stop) {
              while (!stop.stop_requested()) usleep(1000);
            }};
            pthread_atfork([] { worker = {}; }, nullptr, nullptr);
          }
        }

        SAKIA_FUNCTION(first, ctx) {
          std::random_device{}();
          std::printf("saw %ld %lu\\n", sum(), engine());
          if (ctx.attempt() == 1) _exit(1);
        }
    """

    def test_initialisers_and_constructors(self):
        self.make("cpp", self.CODE, f'flags = ["-fopenmp"]\n{TWICE}')
        cases = {  # Whether the executors are forks, and whether their numbers differ.
            "nothing": (True, False),
            "pool": (True, False),
            "openmp": (False, False),
            "device": (False, True),
            "global": (False, True),
            "getrandom": (False, True),
        }
        for case, (forks, differ) in cases.items():
            with self.subTest(case):
                done = self.run_app("--executors", 1, env={"CASE": case})
                self.assert_prints(done, b"")
                first, second = seen(done.stderr)
                self.assertEqual((first[:5], second[:5]), ("4950 ", "4950 "))
                self.assertEqual(first != second, differ)
                self.assertEqual(done.stderr.count(SLOWER), 0 if forks else 1)
                self.assertEqual(done.stderr.count(b"initialised") == 1, forks)

    def test_an_embedding_program(self):
        main = """
            #include <sakia/workflow.hpp>
            int main(int argc, char** argv) {
              sakia::init(argc, argv);
              sakia::Workflow flow{"embedded"};
              flow.function("first");
              if (argc > 1) flow.function("other").source(argv[1]);
              sakia::Runtime{{.executors = 1}}.load(flow).call().get();
            }
        """
        self.make("cpp", self.CODE + main)
        python = self.write("other.py", "import sakia\nother = sakia.function(lambda ctx: None)")
        program, lib = self.folder / "program", SAKIA.parents[1] / "lib"
        flags = ["-std=c++20", "-fopenmp", f"-I{ROOT}/include", f"-L{lib}", f"-Wl,-rpath,{lib}"]
        subprocess.run(["c++", self.app / "app.cpp", *flags, "-lsakia", "-o", program], check=True)
        for case, differ in {"nothing": False, "openmp": False, "global": True}.items():
            for arguments in ([], [python]):
                with self.subTest(case, arguments=arguments):
                    env = {"CASE": case, "PATH": "/usr/bin", "HOME": self.folder}
                    done = subprocess.run([program, *arguments], env=env, capture_output=True)
                    self.assert_prints(done, b"")
                    first, second = seen(done.stderr)
                    self.assertEqual(first != second, differ)
                    self.assertEqual(done.stderr.count(SLOWER), case != "nothing")


class FreeThreaded(ExecutorCase):
    def test_it_is_refused_by_name(self):
        self.make("py", "", 'functions.first = {}\nenv.PYTHONPATH = "site"')
        self.write("app/site/sitecustomize.py", "import sys; sys.abiflags = 't'")
        self.assert_fails(self.run_app(), 2, "free-threaded", "sakia.toml:4")
