"""Many attempts in one executor. Functions meet through their modules, so no test needs a clock."""

import contextlib
import itertools
import sqlite3
import textwrap
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from cluster_case import ClusterCase, busy_cluster
from edge_support import edge_server, route_app, visit
from executor_support import DEBIAN, PRELUDES, ExecutorCase
from support import TestCase, wait_until

# `first` fans out to `work`, whose failures `note` turns into replies.
FAN_OUT = """
[[triggers]]
bucket = "work"
kind = "immediate"
run = "work"
[[triggers]]
bucket = "failed"
kind = "by_name"
key = "error"
run = "note"
[functions]
first = { sends = ["work"] }
note = {}
[functions.work]
on_failure = "failed"
attempts = 1
"""
# `work` has a short timeout, and `other` runs beside it with a long one.
BESIDE = """
timeout = "1s"
[functions.other]
attempts = 1
[[triggers]]
bucket = "work"
kind = "immediate"
run = "other"
"""
HEADS = {
    "py": """
        import asyncio, threading
        @sakia.function
        def first(ctx):
            for word in ctx.input().text().split():
                ctx.send("work", word)
        @sakia.function
        def note(ctx):
            ctx.reply(ctx.input().text().splitlines()[0] + "\\n")
        def mark(name):
            with open("marks", "a") as file:
                file.write(name + "\\n")
        arrived = 0
        async def meet(count):
            global arrived
            arrived += 1
            while arrived < count:
                await asyncio.sleep(0.01)
        """,
    "js": """
        import { appendFileSync, readFileSync } from "node:fs";
        export function first(ctx) {
          for (const word of ctx.input().text().split(" ")) ctx.send("work", word);
        }
        export const note = (ctx) => ctx.reply(ctx.input().text().split("\\n")[0] + "\\n");
        const sleep = (time) => new Promise((done) => setTimeout(done, time));
        const mark = (name) => appendFileSync("marks", name + "\\n");
        const marks = () => readFileSync("marks", "utf8").split("\\n");
        let arrived = 0;
        async function meet(count) {
          for (++arrived; arrived < count; ) await sleep(10);
        }
        """,
}


class Workflows(ExecutorCase):
    def fan_out(self, language, code, words, settings="", executors=1):
        """The lines that `work` has replied, and its errors, in order of the alphabet."""
        code = textwrap.dedent(HEADS[language]) + textwrap.dedent(code)
        self.make(language, code, FAN_OUT + settings)
        self.write("app/marks", "")
        self.done = self.run_app("--text", " ".join(map(str, words)), "--executors", executors)
        self.assertEqual(self.done.returncode, 0, self.done.stderr.decode())
        self.marks = Counter((self.app / "marks").read_text().split())
        return sorted(self.done.stdout.decode().splitlines())

    def test_each_of_many_attempts_has_its_own_commit_and_buffers(self):
        # Sizes that travel in the record, are staged, and are mapped, each open across a wait.
        sizes = [size + n for size in (20, 3000, 70_000, 600_000) for n in range(25)]
        python = """
            @sakia.function
            async def work(ctx):
                size = int(ctx.input().text())
                early, late = ctx.create(size), ctx.create(size)
                for buffer in (early, late):
                    buffer.bytes()[:] = f"{size}".ljust(size - 1, "pq"[size % 2]).encode() + b"\\n"
                ctx.reply(early)
                await meet(100)
                ctx.reply(late)
                if size % 5 == 0:
                    raise ValueError("no")
            """
        javascript = """
            export async function work(ctx) {
              const size = Number(ctx.input().text());
              const [early, late] = [ctx.create(size), ctx.create(size)];
              const line = Buffer.from(`${size}`.padEnd(size - 1, "pq"[size % 2]) + "\\n");
              early.bytes().set(line);
              late.bytes().set(line);
              ctx.reply(early);
              await meet(100);
              ctx.reply(late);
              if (size % 5 === 0) throw new Error("no");
            }"""
        right = sorted(2 * [f"{n}".ljust(n - 1, "pq"[n % 2]) for n in sizes if n % 5])
        for language, code in (("py", python), ("js", javascript)):
            with self.subTest(language):
                lines = self.fan_out(language, code, sizes)
                self.assertTrue(lines[:160] == right)
                self.assertEqual(len(lines), 180)

    def test_a_modules_semaphore_and_objects_serve_all_attempts(self):
        python = """
            AT_ONCE, shared = asyncio.Semaphore(2), []
            @sakia.function
            async def work(ctx):
                async with AT_ONCE:
                    await asyncio.sleep(0.001)
                shared.append(ctx.input())
                await meet(20)
                ctx.reply(shared.pop())
                ctx.reply("\\n")
                await meet(40)
            """
        javascript = """
            const shared = [];
            export async function work(ctx) {
              shared.push(ctx.input());
              await meet(20);
              ctx.reply(shared.pop());
              ctx.reply("\\n");
              await meet(40);
            }"""
        words = [letter * 300 for letter in "abcdefghijklmnopqrst"]
        self.assertEqual(self.fan_out("py", python, words), words)
        self.assertEqual(self.fan_out("js", javascript, words), words)

    def test_the_limit_holds_and_one_means_alone(self):
        code = """
            let open = 0;
            export async function work(ctx) {
              const seen = ++open;
              await meet(Number(ctx.input().text()));
              await sleep(5);
              ctx.reply(`${Math.max(seen, open--)}\\n`);
            }"""
        for limit in (1, 3):
            lines = self.fan_out("js", code, [limit] * 12, f"concurrency = {limit}")
            self.assertEqual((len(lines), max(lines)), (12, str(limit)))

    def test_a_plain_function_never_blocks_the_loop_of_waiting_attempts(self):
        self.make(
            "py",
            """
            import asyncio
            waiting = 0
            @sakia.function
            async def first(ctx):
                global waiting
                if ctx.input().text() == "go":
                    return ctx.send("plain", "")
                waiting += 1
                while not os.path.exists("done"):
                    await asyncio.sleep(0.01)
                ctx.reply("waited\\n")
            @sakia.function
            def plain(ctx):
                asyncio.run(asyncio.sleep(0))
                open("done", "w").close()
                ctx.reply(f"beside {waiting}\\n")
            """,
            """
            triggers = [{ bucket = "plain", kind = "immediate", run = "plain" }]
            functions = { first = { sends = ["plain"] }, plain = {} }
            """,
        )
        lines = self.stream("wait", "go").stdout.splitlines()
        self.assertEqual(sorted(lines), [b"beside 0", b"waited"])

    def test_a_timeout_cancels_one_attempt_and_keeps_the_process(self):
        python = """
            stopped = asyncio.Event()
            @sakia.function
            async def work(ctx):
                try:
                    await asyncio.sleep(600)
                except asyncio.CancelledError:
                    mark(f"cancelled={ctx.cancelled()}")
                    ctx.reply("half of the work\\n")
                    stopped.set()
            @sakia.function
            async def other(ctx):
                mark("other")
                await stopped.wait()
                ctx.reply("other\\n")
            """
        javascript = """
            import { setTimeout as delay } from "node:timers/promises";
            let hasStopped = false;
            export async function work(ctx) {
              await delay(600_000, 0, { signal: ctx.signal }).catch(() => {});
              mark(`cancelled=${ctx.cancelled() ? "True" : "False"}`);
              ctx.reply("half of the work\\n");
              hasStopped = true;
            }
            export async function other(ctx) {
              for (mark("other"); !hasStopped; ) await sleep(10);
              ctx.reply("other\\n");
            }"""
        for language, code in (("py", python), ("js", javascript)):
            with self.subTest(language):
                error, other = self.fan_out(language, code, "x", BESIDE)
                self.assertIn("timed out after 1s", error)
                self.assertEqual((other, self.marks), ("other", {"cancelled=True": 1, "other": 1}))

    def test_an_attempt_that_will_not_stop_is_killed_and_its_bystander_loses_nothing(self):
        code = """
            export async function work() {
              mark("work");
              for (;;) await sleep(10);
            }
            export async function other(ctx) {
              const isFirstRun = !marks().includes("other");
              mark("other");
              if (isFirstRun) await sleep(600_000);
              ctx.reply(`other ${ctx.attempt()}\\n`);
            }"""
        error, other = self.fan_out("js", code, "x", BESIDE)
        self.assertIn("timed out after 1s", error)
        self.assertEqual((other, self.marks), ("other 1", {"work": 1, "other": 2}))

    def test_a_load_that_waits_for_the_disk_fails_no_other_attempt(self):
        self.make(
            "js",
            """
            import { writeFileSync } from "node:fs";
            const sleep = (time) => new Promise((done) => setTimeout(done, time));
            let loads = 0;
            export function first(ctx) {
              const [to, key] = ctx.input().text().split(" ");
              ctx.send(to, "", { key, persist: to !== "other" });
            }
            export async function work(ctx) {
              if (ctx.input().key() === "later") await sleep(1);
              ++loads;
              ctx.load("work", "absent");
            }
            export async function other(ctx) {
              const before = loads;
              writeFileSync(`${ctx.input().key()}.began`, "");
              while (loads === before) await sleep(5);
              ctx.reply("unharmed\\n");
            }
            export const note = (ctx) => ctx.reply(ctx.input().text() + "\\n");""",
            """
            triggers = [
              { bucket = "work", kind = "immediate", run = "work" },
              { bucket = "other", kind = "immediate", run = "other" },
              { bucket = "failed", kind = "by_name", key = "error", run = "note" },
            ]
            [functions]
            first = { sends = ["work", "other"] }
            work = { timeout = "4s", attempts = 1, on_failure = "failed" }
            other = { timeout = "2500ms", attempts = 1, side_effects = true }
            note = {}
            """,
        )
        data = self.folder / "data"
        run = self.start("run", self.app, "--stream", "--executors", 1, "--data-dir", data)

        def call(line):
            run.stdin.write(f"{line}\n".encode())
            run.stdin.flush()

        self.assertEqual(self.run_app("--text", "work now").returncode, 0)  # It makes the file.
        with contextlib.closing(sqlite3.connect(data / "objects.sqlite")) as database:
            for when in ("now", "later"):
                # The load queues behind the write of its input, which waits for this lock.
                database.execute("BEGIN IMMEDIATE")
                call(f"other {when}")
                wait_until((self.app / f"{when}.began").exists, "the bystander waits")
                call(f"work {when}")
                self.assertEqual(run.stdout.readline(), b"unharmed\n")
                database.rollback()
                self.assertIn(b"timed out after 4s", run.stdout.readline())

    def test_only_the_culprit_of_a_crash_fails(self):
        python = """
            @sakia.function
            async def work(ctx):
                name = ctx.input().text()
                is_first_run = name not in open("marks").read().split()
                mark(name)
                await (meet(40) if is_first_run else asyncio.sleep(0))
                if name == "7":
                    os._exit(3)
                if is_first_run:
                    await asyncio.sleep(600)
                ctx.reply(f"{name}:{ctx.attempt()}\\n")
            """
        *lines, error = self.fan_out("py", python, range(40))
        self.assertEqual(lines, sorted(f"{n}:1" for n in range(40) if n != 7))
        self.assertIn("failed after 1 attempt: exited with status 3", error)
        self.assertGreater(min(self.marks.values()), 1)

    def test_an_error_or_a_timer_belongs_to_the_attempt_that_caused_it(self):
        code = """
            let thrown = 0;
            const raise = (what) => () => { ++thrown; throw new Error(what); };
            export async function work(ctx) {
              const name = ctx.input().text();
              await meet(4);
              if (name === "leaves") {
                setInterval(() => mark("interval"), 1);
                sleep(20).then(raise("left behind"));
              } else if (name === "throws") {
                await new Promise(() => setTimeout(raise("its own")));
              } else {
                while (thrown < 2) await sleep(30);
              }
              ctx.reply(name + "\\n");
            }"""
        lines = self.fan_out("js", code, ["a", "leaves", "throws", "b"])
        self.assertEqual([lines[0], lines[1], lines[3]], ["a", "b", "leaves"])
        self.assertIn("its own", lines[2])
        self.assertIn(b"outside any attempt: Error: left behind", self.done.stderr)
        self.assertEqual(self.marks, {})

    def test_a_left_over_timer_that_sets_itself_again_ends_with_the_last_attempt(self):
        self.make(
            "js",
            """
            const sleep = (time) => new Promise((done) => setTimeout(done, time));
            let polls = 0;
            function poll() { ++polls; setTimeout(poll, 1); }
            export function first(ctx) {
              for (const word of ["waits", "leaves"]) ctx.send("work", word);
            }
            export async function work(ctx) {
              if (ctx.input().text() === "leaves") return poll();
              while (polls < 5) await sleep(5);
              ctx.send("after", "");
            }
            export async function after(ctx) {
              const before = polls;
              await sleep(30);
              ctx.reply(`${before >= 5} ${polls - before}`);
            }""",
            """
            triggers = [
              { bucket = "work", kind = "immediate", run = "work" },
              { bucket = "after", kind = "immediate", run = "after" },
            ]
            functions = { first = { sends = ["work"] }, work = { sends = ["after"] }, after = {} }
            """,
        )
        self.assertEqual(self.run_app("--text", "go", "--executors", 1).stdout, b"true 0")

    def test_the_first_attempt_to_wait_after_many_that_did_not_owns_its_errors(self):
        head = """
            let calls = 0;
            const miss = () => new Promise(() => setTimeout(() => { throw new Error("its own"); }));
            """
        for code in (
            "export async function work() { if (++calls === 300) await miss(); }",
            "export const work = () => (++calls === 300 ? miss() : Promise.resolve());",
            "export const work = () => (++calls === 300 ? miss() : undefined);",
        ):
            with self.subTest(code):
                (error,) = self.fan_out("js", head + code, range(300))
                self.assertIn("its own", error)

    def test_an_error_that_a_plain_function_leaves_behind_fails_no_later_attempt(self):
        code = """
            let calls = 0, open;
            const gate = new Promise((done) => (open = done));
            export function work(ctx) {
              if (++calls === 290) gate.then(() => { throw new Error("left behind"); });
              if (calls < 300) return;
              open();
              ctx.reply("unharmed\\n");
            }"""
        self.assertEqual(self.fan_out("js", code, range(300)), ["unharmed"])
        self.assertIn(b"outside any attempt: Error: left behind", self.done.stderr)

    def test_threads_decode_their_own_texts_side_by_side(self):
        self.make(
            "py",
            """
            import gzip, threading
            barrier = threading.Barrier(4)
            @sakia.function
            def first(ctx):
                for letter in (b"a", b"b", b"c", b"d"):
                    ctx.send("work", gzip.compress(letter * 2_000_000))
            @sakia.function
            def work(ctx):
                barrier.wait()
                whole = "".join(text.text() for text in ctx.read_text(ctx.input()))
                ctx.reply(f"{whole[0]}={whole.count(whole[0])} ")
            """,
            """
            triggers = [{ bucket = "work", kind = "immediate", run = "work" }]
            functions = { first = { sends = ["work"] }, work = { concurrency = 4 } }
            """,
        )
        words = self.run_app("--executors", 1).stdout.decode().split()
        self.assertEqual(sorted(words), [f"{letter}=2000000" for letter in "abcd"])

    def test_a_kept_view_retires_the_executor_after_its_other_attempts(self):
        code = """
            kept = []
            @sakia.function
            async def work(ctx):
                mark("run")
                await meet(3)
                if not kept:
                    buffer = ctx.create(1000)
                    kept.extend([ctx.input().bytes(), buffer.bytes(), ctx.input().text()])
                    return
                for _ in range(20):
                    await asyncio.sleep(0.005)
                    buffer = ctx.create(1000)
                    buffer.bytes()[:] = b"x" * 999 + b"\\n"
                    kept[1][:] = b"!" * 1000
                    ctx.reply(buffer)
                assert bytes(kept[0]).decode() == kept[2]
            """
        self.assertEqual(self.fan_out("py", code, [c * 400 for c in "abc"]), ["x" * 999] * 40)
        self.assertIn(b"kept a view", self.done.stderr)
        self.assertEqual(self.marks, {"run": 3})

    def test_functions_that_compute_after_a_wait_use_several_executors(self):
        code = """
            @sakia.function
            async def work(ctx):
                await asyncio.sleep(0)
                mark(str(os.getpid()))
                while len(set(open("marks"))) < 2:
                    pass
                ctx.reply("done\\n")
            """
        self.assertEqual(self.fan_out("py", code, range(8), executors=2), ["done"] * 8)

    def test_a_function_that_begins_to_compute_in_bursts_spreads_out(self):
        # All eight attempts of a round have begun before one computes, so no loop is ever found
        # blocked. Rounds only wait until they share a process, and then compute until they do not.
        # One more attempt waits throughout, so that there is always a loop to pack them into.
        python = """
            import asyncio
            @sakia.function
            async def work(ctx):
                gate, bursts = ctx.input().text().split()
                with open(gate, "a") as file:
                    file.write("x")
                await asyncio.sleep(0.01)
                while os.path.getsize(gate) < 8:
                    await asyncio.sleep(0.01)
                for _ in range(int(bursts)):
                    end = time.process_time() + 0.003
                    while time.process_time() < end:
                        pass
                    await asyncio.sleep(0.001)
                ctx.reply(f"{os.getpid()}\\n")
            @sakia.function
            def first(ctx):
                for _ in range(1 if "anchor" in ctx.input().text() else 8):
                    ctx.send("work", ctx.input())
            """
        javascript = """
            import { appendFileSync, statSync } from "node:fs";
            import { setTimeout as sleep } from "node:timers/promises";
            export async function work(ctx) {
              const [gate, bursts] = ctx.input().text().split(" ");
              appendFileSync(gate, "x");
              do await sleep(10);
              while (statSync(gate).size < 8);
              for (let left = Number(bursts); left > 0; --left) {
                for (const start = process.cpuUsage(); process.cpuUsage(start).user < 3000; );
                await sleep(1);
              }
              ctx.reply(`${process.pid}\\n`);
            }
            export function first(ctx) {
              const count = ctx.input().text().includes("anchor") ? 1 : 8;
              for (let sent = 0; sent < count; ++sent) ctx.send("work", ctx.input());
            }"""
        manifest = """
            triggers = [{ bucket = "work", kind = "immediate", run = "work" }]
            functions = { first = { sends = ["work"] }, work = {} }
            """
        gates = (self.folder / f"gate{number}" for number in itertools.count())

        def call(run, gate, bursts):
            run.stdin.write(f"{gate} {bursts}\n".encode())
            run.stdin.flush()

        def await_round(run, bursts, shares):
            def has_shares():
                call(run, next(gates), bursts)
                return max(Counter(run.stdout.readline() for _ in range(8)).values()) in shares

            wait_until(has_shares, f"the busiest process has one of {shares} attempts")

        for language, code in (("py", python), ("js", javascript)):
            with self.subTest(language):
                self.make(language, code, manifest)
                options = ("--stream", "--executors", 2, "--data-dir", self.folder / "data")
                run = self.start("run", self.app, *options)
                call(run, anchor := self.folder / f"anchor.{language}", 0)
                wait_until(anchor.exists, "it waits")
                await_round(run, 0, [8])
                await_round(run, 4, [4, 5])
                anchor.write_text("x" * 8)
                run.communicate()

    def test_each_attempt_sees_its_own_snapshot_and_no_update_is_lost(self):
        self.make(
            "js",
            """
            export async function first(ctx) {
              const read = () => ctx.collection("counts").get("n")?.value() ?? 0;
              const before = read();
              await new Promise((done) => setTimeout(done, 2));
              ctx.collection("counts").put_value("n", before + 1 + 1000 * (read() - before));
              ctx.reply(`${before + 1}\\n`);
            }""",
            """
            collections.counts = { consistency = "strong" }
            functions.first = { writes = ["counts"] }
            """,
        )
        counts = sorted(map(int, self.stream(*range(30)).stdout.split()))
        self.assertEqual(counts, list(range(1, 31)))


SERVED = {
    "py": """
        import asyncio, threading
        arrived, barrier = [], threading.Barrier(4)
        @sakia.function
        async def first(ctx):
            print(ctx.input().text(), end=" ")
            arrived.append(1)
            while len(arrived) < 4:
                await asyncio.sleep(0.01)
            print("waited")
            ctx.reply(ctx.input())
        @sakia.function
        def threaded(ctx):
            print(ctx.input().text(), end=" ")
            barrier.wait()
            print("waited")
            ctx.reply(ctx.input())
        """,
    "js": """
        let arrived = 0;
        export async function first(ctx) {
          for (++arrived; arrived < 4; ) await new Promise((done) => setTimeout(done, 10));
          console.log(ctx.input().text(), "waited");
          ctx.reply(ctx.input());
        }""",
    "cpp": """
        #include <barrier>
        #include <cstdio>
        #include <iostream>
        std::barrier all{4};
        SAKIA_FUNCTION(threaded, ctx) {
          const std::string name{ctx.input().text()};
          std::printf("%s ", name.c_str());
          while (name == "endless" && !ctx.cancelled()) ::usleep(1000);
          if (name != "endless") all.arrive_and_wait();
          std::cout << "waited" << std::endl;
          ctx.reply(name);
        }
        SAKIA_FUNCTION(pid, ctx) { ctx.reply(std::to_string(::getpid())); }
        """,
}


class OnAServer(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(edge_server(shared=cls.share_folders()))

    def deploy(self, language, entry, settings):
        manifest = f'name = "{entry}"\nsource = "app.{language}"\npython = "{DEBIAN}"\n'
        manifest += f'entry = "{entry}"\nmax_executors = 1\n[functions.{entry}]\n{settings}'
        code = PRELUDES[language] + textwrap.dedent(SERVED[language])
        self.server.deploy(entry, {"sakia.toml": manifest, f"app.{language}": code})

    def assert_own_lines(self, app):
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(lambda name: self.server.call(app, name), [b"a", b"b"] * 2))
        for answer in answers:
            request = answer.expect(200).headers["Sakia-Request-Id"]
            lines = self.server.get("/v1/logs", request=request)["lines"]
            self.assertEqual([x["message"] for x in lines], [f"{answer.body.decode()} waited"])

    def test_lines_are_logged_under_their_own_requests(self):
        for language, entry, settings in (
            ("js", "first", ""),
            ("py", "first", ""),
            ("py", "threaded", "concurrency = 4"),
        ):
            with self.subTest(language=language, entry=entry):
                self.deploy(language, entry, settings)
                self.assert_own_lines(entry)

    def test_cpp_on_threads(self):
        settings = 'concurrency = 4\ntimeout = "2s"\nattempts = 1\n[functions.pid]'
        self.deploy("cpp", "threaded", settings)
        before = self.server.call("threaded", entry="pid").expect(200).body
        self.assert_own_lines("threaded")
        self.assertIn(b"timed out after 2s", self.server.call("threaded", b"endless").body)
        self.assertEqual(self.server.call("threaded", entry="pid").body, before)

    def test_a_crash_fails_a_post_and_repeats_a_get(self):
        code = """
            import { appendFileSync, existsSync } from "node:fs";
            export async function serve(request) {
              const folder = request.headers.get("folder");
              if (request.url.endsWith("/crash")) process.exit(3);
              const isAgain = existsSync(`${folder}/${request.method}`);
              appendFileSync(`${folder}/${request.method}`, "x");
              if (!isAgain) await new Promise((done) => setTimeout(done, 600_000));
              return new Response(`${request.signal.aborted}`);
            }"""
        self.server.deploy("site", route_app("site", "app.js", code, "/*", top="max_executors = 1"))
        headers = {"folder": str(self.folder)}
        with ThreadPoolExecutor(2) as pool:
            get, post = (
                pool.submit(visit, self.server, "/", method, headers=headers)
                for method in ("GET", "POST")
            )
            wait_until(lambda: len(list(self.folder.iterdir())) == 2, "both wait")
            self.assertEqual(visit(self.server, "/crash", "POST", headers=headers).status, 500)
            self.assertEqual(get.result().expect(200).body, b"false")
            self.assertEqual(post.result().status, 500)
        self.assertEqual((self.folder / "POST").read_text(), "x")


class InACluster(ClusterCase):
    def test_waiting_attempts_take_no_slots(self):
        cluster = self.enterContext(busy_cluster(2, shared=self.folder))
        code = """
            import asyncio, os, sakia
            @sakia.function
            async def wait(ctx):
                folder = ctx.input().text()
                open(f"{folder}/{ctx.request_id()}", "w").close()
                while len(os.listdir(folder)) < 30:
                    await asyncio.sleep(0.05)
                ctx.reply_value(ctx.attempt())
            """
        manifest = f'name = "app"\nsource = "app.py"\npython = "{DEBIAN}"\n'
        node = cluster.nodes[0]
        node.deploy(
            "app", {"sakia.toml": manifest + 'entry = "wait"\nfunctions.wait = {}', "app.py": code}
        )
        requests = [node.submit("app", bytes(self.folder)) for _ in range(30)]
        self.assertEqual({node.result(each).expect(200).body for each in requests}, {b"\x01"})
        self.assert_all_is_freed(cluster)
