"""What one call does to its process, or to memory past its buffers, reaches no other."""

import subprocess

from executor_support import ExecutorCase

CHAIN = """
    functions = { first = { sends = ["next"], attempts = 1 }, second.attempts = 1 }
    triggers = [{ bucket = "next", kind = "immediate", run = "second" }]
"""


class Overruns(ExecutorCase):
    CODE = """
        #include <algorithm>
        #include <random>
        #include <vector>

        static sakia::Buffer filled(sakia::Context& ctx, std::size_t size, char with) {
          sakia::Buffer buffer = ctx.create(size);
          std::memset(buffer.bytes().data(), with, size);
          return buffer;
        }
        static long number(sakia::Context& ctx, const char* name) {
          return std::stol(std::string{*ctx.param(name)});
        }

        // Commits objects with gaps between them, which `second` is then given for its buffers.
        SAKIA_FUNCTION(first, ctx) {
          std::vector<sakia::Buffer> gaps;
          for (int i = 0; i < 3; ++i) {
            ctx.reply(filled(ctx, number(ctx, "size"), '.'));
            gaps.push_back(ctx.create(number(ctx, "size") + 20'000));
          }
          ctx.reply(std::string(1000, '.'));
          ctx.send("next", "");
        }

        SAKIA_FUNCTION(second, ctx) {
          if (ctx.attempt() > 1) return;
          ctx.reply(std::string(1000, '.'));
          const sakia::Buffer staged = ctx.create(ctx.param("crowded") ? 524'288 : 0);
          sakia::Buffer buffer = ctx.create(number(ctx, "size"));
          std::vector<std::byte> own(number(ctx, "size"));
          volatile std::byte* at = ctx.param("heap") ? own.data() : buffer.bytes().data();
          if (ctx.param("once")) at[buffer.size()] = std::byte{'X'};
          for (const long step = number(ctx, "step"); step != 0; at += step) *at = std::byte{'X'};
        }

        // Each byte of a buffer is its key, whatever is done with other buffers meanwhile.
        SAKIA_FUNCTION(shuffle, ctx) {
          std::mt19937 dice(number(ctx, "seed"));
          std::vector<std::pair<sakia::Buffer, char>> open;
          for (int turn = 0; turn < 300; ++turn) {
            const char mark = static_cast<char>('a' + dice() % 26);
            const std::size_t size = dice() % (std::size_t{2} << dice() % 21);
            if (dice() % 5 == 0) ctx.send("marked", std::string(size, mark), {.key = {&mark, 1}});
            if (dice() % 2 == 0) open.emplace_back(filled(ctx, size, mark), mark);
            if (open.empty() || dice() % 2 == 0) continue;
            auto [buffer, its] = std::move(open[dice() % open.size()]);
            std::erase_if(open, [](auto& each) { return each.first.bytes().data() == nullptr; });
            if (dice() % 3 == 0) buffer.shrink(buffer.size() / 2);
            if (dice() % 4 != 0) ctx.send("marked", std::move(buffer), {.key = {&its, 1}});
          }
        }

        SAKIA_FUNCTION(inspect, ctx) {
          const bool is_whole = ctx.input().text().find_first_not_of(ctx.input().key()) == -1UL;
          ctx.reply(is_whole ? "." : "X");
        }
    """
    GRAPH = """
        triggers = [
          { bucket = "next", kind = "immediate", run = "second" },
          { bucket = "marked", kind = "immediate", run = "inspect" },
        ]
        functions.first.sends = ["next"]
        functions.second.attempts = 2
        functions.shuffle.sends = ["marked"]
        functions.inspect = {}
    """
    SIZES = (100, 5000, 100_000, 524_288, 600_001, 4_194_304)

    def run_with(self, *params, options=()):
        words = [word for param in params for word in ("--param", param)]
        return self.run_app("--executors", 1, *options, *words, env={"SAKIA_LOG": "info"})

    def test_they_crash_before_they_reach_a_committed_object(self):
        self.make("cpp", self.CODE, self.GRAPH)
        for size in self.SIZES:
            for how in (["step=1"], ["step=-1"], ["step=1", "heap=1"], ["step=9000", "crowded=1"]):
                with self.subTest(size=size, how=how):
                    done = self.run_with(f"size={size}", *how, options=("--store-size", "64MiB"))
                    self.assertIn(b"crashed with SIG", done.stderr)
                    self.assertEqual((done.returncode, done.stdout.count(b"X")), (0, 0))
                    self.assertEqual(len(done.stdout), 3 * size + 1000)

    def test_buffers_keep_their_bytes_in_any_order_of_use(self):
        self.make("cpp", self.CODE, self.GRAPH)
        for seed, store in enumerate(["64KiB", "4MiB", "1GiB"] * 3):
            with self.subTest(seed=seed, store=store):
                options = ("--entry", "shuffle", "--store-size", store)
                done = self.run_with(f"seed={seed}", options=options)
                self.assertEqual(set(done.stdout), {ord(".")}, done.stderr)

    def test_address_sanitizer_sees_the_first_byte_too_many(self):
        runtime = subprocess.check_output(["c++", "-print-file-name=libasan.so"], text=True).strip()
        settings = f'flags = ["-fsanitize=address", "-O0"]\nenv.LD_PRELOAD = "{runtime}"\n'
        self.make("cpp", self.CODE, settings + self.GRAPH)
        for size in self.SIZES:
            with self.subTest(size):
                self.assertNotIn(b"Sanitizer", self.run_with(f"size={size}", "step=0").stderr)
                done = self.run_with(f"size={size}", "step=0", "once=1")
                self.assertIn(b"AddressSanitizer: use-after-poison", done.stderr)
                self.assertIn(b"WRITE of size 1", done.stderr)


class ProcessState(ExecutorCase):
    def assert_each_call_starts_alike(self, *changes, start):
        """`first` sends what it finds, makes the change, and sends what it finds then. `second`,
        which follows in place, adds what it finds."""
        lines = self.stream(*changes, *changes).stdout.decode().splitlines()
        for change, line in zip(changes * 2, lines, strict=True):
            with self.subTest(change):
                before, changed, after = line.split("|")
                self.assertEqual((before, after), (start, start))
                self.assertNotEqual(changed, start)

    def test_python(self):
        code = """
            import ctypes
            os.umask(0o27)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

            def look():
                status = dict(line.split(":\\t") for line in open("/proc/self/status"))
                timers = sum(signal.getitimer(which)[0] for which in range(3))
                return f"{os.getcwd()} {status['Umask'][:4]} {status['SigBlk'][-4:-1]} {timers}"

            @sakia.function
            def first(ctx):
                before = look()
                exec(ctx.input().text())
                ctx.send("next", f"{before}|{look()}")

            second = sakia.function(lambda ctx: ctx.reply(f"{ctx.input().text()}|{look()}\\n"))
        """
        self.make("py", code, CHAIN)
        self.assert_each_call_starts_alike(
            "os.chdir('/')",
            "os.fchdir(os.open('/', 0))",
            "ctypes.CDLL('libc.so.6').chdir(b'/')",
            "os.umask(0)",
            "signal.alarm(100)",
            "signal.setitimer(signal.ITIMER_PROF, 100)",
            "signal.pthread_sigmask(signal.SIG_SETMASK, [15]); signal.raise_signal(15)",
            start=f"{self.app} 0027 800 0.0",
        )

    def test_cpp(self):
        code = """
            #include <sys/stat.h>
            #include <sys/syscall.h>
            #include <csignal>
            #include <filesystem>
            #include <fstream>

            static std::optional<timer_t> timer;
            SAKIA_INIT() { umask(027); }

            static std::string look() {
              std::string found = std::filesystem::current_path();
              std::ifstream status{"/proc/self/status"};
              for (std::string word; status >> word;) {
                if ((word == "Umask:" || word == "SigBlk:") && status >> word) found += " " + word;
              }
              itimerspec left{};
              if (timer && timer_gettime(*timer, &left) != 0) abort();
              return found + (left.it_value.tv_sec > 0 ? " ticking" : "");
            }

            SAKIA_FUNCTION(first, ctx) {
              const std::string before = look();
              const std::string_view change = ctx.input().text();
              sigset_t all;
              sigfillset(&all);
              const itimerspec later{.it_value{100, 0}};
              if (change == "folder") std::filesystem::current_path("/");
              if (change == "syscall") syscall(SYS_umask, 0);
              if (change == "mask") sigprocmask(SIG_BLOCK, &all, nullptr);
              if (change == "timer" && !timer) timer_create(CLOCK_MONOTONIC, 0, &timer.emplace());
              if (change == "timer") timer_settime(*timer, 0, &later, nullptr);
              ctx.send("next", before + "|" + look());
            }

            SAKIA_FUNCTION(second, ctx) {
              ctx.reply(std::string{ctx.input().text()} + "|" + look() + "\\n");
            }
        """
        self.make("cpp", code, CHAIN)
        start = f"{self.app} 0027 {0:016}"
        self.assert_each_call_starts_alike("folder", "syscall", "mask", "timer", start=start)

    def test_javascript(self):
        code = """
            import { readFileSync, realpathSync } from "node:fs";
            process.umask(0o27);

            function look() {
              const umask = /Umask:\\s(\\d+)/.exec(readFileSync("/proc/self/status"))[1];
              const timers = process.getActiveResourcesInfo().filter((kind) => kind == "Timeout");
              return `${process.cwd()} ${realpathSync.native(".")} ${umask} ${timers.length}`;
            }
            export function first(ctx) {
              const before = look();
              eval(ctx.input().text());
              ctx.send("next", `${before}|${look()}`);
            }
            export function second(ctx) {
              ctx.reply(`${ctx.input().text()}|${look()}\\n`);
            }
        """
        self.make("js", code, CHAIN)
        self.assert_each_call_starts_alike(
            "process.chdir('/')",
            "process.umask(0)",
            "setTimeout(() => {}, 100_000)",
            "setInterval(() => {}, 100_000)",
            start=f"{self.app} {self.app} 0027 0",
        )

    def test_javascript_keeps_the_timers_that_are_not_a_call_s_own(self):
        self.write("app/node_modules/pool/index.js", "exports.keep = (f) => { setInterval(f, 1); }")
        self.write("app/lazy.mjs", "setInterval(() => globalThis.ticks.lazy++, 1);")
        code = """
            import { keep } from "pool";
            const sleep = (time) => new Promise((wake) => setTimeout(wake, time));
            const ticks = (globalThis.ticks = { top: 0, package: 0, unref: 0, own: 0, lazy: 0 });
            (async () => {
              for (;; ticks.top++) await sleep(1);
            })();

            export async function first(ctx) {
              keep(() => ticks.package++);
              await import("./lazy.mjs");
              setInterval(() => ticks.unref++, 1).unref();
              setInterval(() => ticks.own++, 1);
              await sleep(20);
              ctx.send("next", "");
            }
            export async function second(ctx) {
              const before = { ...ticks };
              for (let i = 0; i < 10; i++) await sleep(5);
              ctx.reply(Object.keys(ticks).filter((name) => ticks[name] > before[name]).join());
            }
        """
        self.make("js", code, CHAIN)
        self.assert_prints(self.run_app("--executors", 1), b"top,package,unref,lazy")
