"""What functions print on a server becomes lines of its log."""

import json
import subprocess
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from server_support import Server
from support import command, environment, wait_until

MANIFEST = """
    name = "{name}"
    source = "{source}"
    entry = "obey"
    triggers = [
      {{ bucket = "evens", kind = "immediate", run = "even" }},
      {{ bucket = "odds", kind = "immediate", run = "odd" }},
    ]
    [functions]
    obey = {{ attempts = 1, timeout = "60s" }}
    spread.sends = ["evens"]
    even.sends = ["odds"]
    odd.sends = ["evens"]
"""

# `spread` starts chains that count down. Some steps print who they are, each in one of four ways.
CPP = r"""
    #include <sakia/function.hpp>
    #include <unistd.h>
    #include <cstdio>
    #include <iostream>
    #include <thread>

    SAKIA_INIT() {
      std::ios::sync_with_stdio(false);
      std::printf("initialised");
    }

    void step(sakia::Context& ctx, const char* bucket) {
      const int n = ctx.input().as<int>();
      if (n % 7 == 0) {
        const std::string text = std::string{ctx.request_id()} + " " +
                                 std::string{ctx.function_name()} + " " + std::to_string(n);
        if (n % 4 == 0) std::printf("%s\n", text.c_str());
        if (n % 4 == 1) std::cout << text;
        if (n % 4 == 2) (void)!::write(1, text.data(), text.size());
        if (n % 4 == 3) std::thread{[&] { std::clog << text << '\n'; }}.join();
      }
      if (n > 1) ctx.send_value(bucket, n - 1);
    }
    SAKIA_FUNCTION(even, ctx) { step(ctx, "odds"); }
    SAKIA_FUNCTION(odd, ctx) { step(ctx, "evens"); }
    SAKIA_FUNCTION(spread, ctx) {
      for (int n = 2; n <= 60; n += 2) ctx.send_value("evens", n);
    }

    SAKIA_FUNCTION(obey, ctx) {
      std::printf("first\nlast words");
      std::abort();
    }
"""
PYTHON = r"""
    import os, subprocess, sys, threading, time, sakia

    print("imported")

    def step(ctx, bucket):
        n = int(ctx.input().text())
        if n % 7 == 0:
            text = f"{ctx.request_id()} {ctx.function_name()} {n}"
            [
                lambda: print(text),
                lambda: print(text, end="", file=sys.stderr),
                lambda: os.write(1, text.encode()),
                lambda: os.write(2, text.encode() + b"\r\n\n"),
            ][n % 4]()
        if n > 1:
            ctx.send(bucket, str(n - 1))

    even = sakia.function(lambda ctx: step(ctx, "odds"))
    odd = sakia.function(lambda ctx: step(ctx, "evens"))

    @sakia.function
    def spread(ctx):
        for n in range(2, 61, 2):
            ctx.send("evens", str(n))

    @sakia.function
    def obey(ctx):
        exec(ctx.input().text())
"""


def deploy(server, name, source, code):
    server.deploy(name, {"sakia.toml": MANIFEST.format(name=name, source=source), source: code})


class Logs(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(Server("--log-format", "json"))
        deploy(cls.server, "cpp", "app.cpp", CPP)
        deploy(cls.server, "python", "app.py", PYTHON)

    def lines(self, **query):
        return self.server.get("/v1/logs", limit=1000, **query)["lines"]

    def printed(self, request, **query):
        lines = self.lines(request=request, **query)
        return [line["message"] for line in lines if line["level"] == "info" and line["function"]]

    def obey(self, code, app="python", status=200):
        """What the code printed."""
        return self.printed(self.server.call(app, code).expect(status).headers["Sakia-Request-Id"])

    def test_lines_keep_their_attempt_through_batches_and_hops(self):
        steps = [n for start in range(2, 61, 2) for n in range(7, start + 1, 7)]

        def spread(app):
            return self.server.call(app, entry="spread").expect(200).headers["Sakia-Request-Id"]

        apps = ["cpp", "python"] * 8
        with ThreadPoolExecutor(8) as pool:
            requests = list(pool.map(spread, apps))
        for app, request in zip(apps, requests, strict=True):
            got = [(x["app"], x["function"], x["message"]) for x in self.lines(request=request)]
            names = [("odd" if n % 2 else "even", n) for n in steps]
            self.assertCountEqual(got, [(app, name, f"{request} {name} {n}") for name, n in names])

    def test_imports_and_initialisers_print_under_their_app(self):
        with Server() as server:
            deploy(server, "python", "app.py", PYTHON)
            deploy(server, "cpp", "app.cpp", CPP)
            wait_until(lambda: " info app=python: imported\n" in server.log(), "it is logged")
            self.assertEqual(server.stop(), 0)
            self.assertIn(" info app=cpp: initialised\n", server.log())

    def test_lines_appear_while_a_function_runs(self):
        request = self.server.submit("python", "print('begun'); time.sleep(50)")
        self.assertEqual(self.printed(request, after=0, wait="40s"), ["begun"])
        self.assertEqual(self.server.get(f"/v1/requests/{request}")["state"], "running")
        self.server.request("DELETE", f"/v1/requests/{request}").expect(200)

    def test_the_last_words_of_a_crash_are_kept(self):
        self.assertEqual(self.obey("", "cpp", 500), ["first", "last words"])
        printed = self.obey("print('a\\n' * 500 + 'z'); os.abort()", status=500)
        self.assertEqual(printed[:501], ["a"] * 500 + ["z"])
        self.assertIn("Fatal Python error: Aborted", printed)

    def test_a_child_prints_for_its_function(self):
        self.assertEqual(self.obey("subprocess.run(['echo', 'child'])"), ["child"])

    def test_a_long_line_is_cut_and_a_long_write_is_whole(self):
        code = (
            "data = chr(233).encode() * 200_000 + b'\\nnext'; assert os.write(1, data) == len(data)"
        )
        self.assertEqual(self.obey(code), ["é" * 8192 + "... (cut)", "next"])

    def test_any_bytes_stay_one_line_of_json(self):
        text = '\x1b[2J\0\r"}\u2028{"level":"error"}\\'
        self.assertEqual(self.obey(f"os.write(1, {text.encode()} + b'\\xff')"), [text + "\ufffd"])
        wait_until(lambda: "[2J" in self.server.log(), "it is written")
        whole = self.server.log().rpartition("\n")[0]
        [entry] = [x for x in map(json.loads, whole.splitlines()) if "[2J" in x["message"]]
        self.assertEqual((entry["function"], entry["message"]), ("obey", text + "\ufffd"))

    def test_closing_the_output_harms_nothing(self):
        with Server("--executors", 1) as server:
            deploy(server, "python", "app.py", PYTHON)
            server.call("python", "print('a'); os.close(1); os.close(2)").expect(200)
            self.assertEqual(server.call("python", "ctx.reply('b')").body, b"b")

    def test_a_flood_slows_its_own_executor_alone(self):
        with Server() as server:
            deploy(server, "python", "app.py", PYTHON)
            started = time.monotonic()
            flood = server.submit("python", "while True: os.write(1, b'x\\n' * 1000)")
            wait_until(lambda: server.get("/v1/logs")["next"] > 5000, "the flood has begun")
            for _ in range(20):
                answer = server.call("python", "print('calm')").expect(200)
                query = {"request": answer.headers["Sakia-Request-Id"]}
                [line] = server.get("/v1/logs", **query)["lines"]
                self.assertEqual(line["message"], "calm")
            lines = server.get("/v1/logs")["next"]
            self.assertLess(lines, 21_000 * (time.monotonic() - started) + 1000)
            self.assertEqual(server.get(f"/v1/requests/{flood}")["state"], "running")

    def test_a_child_that_prints_for_ever_does_not_hold_up_its_function(self):
        with Server() as server:
            deploy(server, "python", "app.py", PYTHON)
            server.call("python", "subprocess.Popen(['yes']); time.sleep(0.1)").expect(200)

    def test_a_server_goes_on_while_nobody_reads_its_standard_error(self):
        with Server() as server:
            server.stop()
            arguments = ("serve", "--listen", f"127.0.0.1:{server.port}", "--data-dir", server.data)
            server.process = self.enterContext(
                subprocess.Popen(
                    command(arguments), env=environment(server.env), stderr=subprocess.PIPE
                )
            )
            while b"listening on" not in (line := server.process.stderr.readline()):
                self.assertTrue(line)
            wait_until(lambda: server.request("GET", "/healthz").status == 200, "it is healthy")
            deploy(server, "python", "app.py", PYTHON)
            server.call("python", "for _ in range(300): print('\\0' * 5000)").expect(200)
            self.assertGreater(server.get("/v1/logs")["next"], 300)
            self.assertEqual(server.stop(), 0)
