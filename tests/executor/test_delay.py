"""A send's `delay`."""

import time

from test_python import THEN, PythonCase

CPP = """
    #include <sakia/function.hpp>
    #include <cmath>
    using namespace std::chrono_literals;

    SAKIA_FUNCTION(first, ctx) {
      const std::string_view how = ctx.input().text();
      if (how == "soon") ctx.send("next", "late", {.key = "k", .delay = 0.3s});
      if (how == "zero") ctx.send_value("next", 65, {.delay = 0h});
      if (how == "negative") ctx.send("next", "", {.delay = -1ns});
      if (how == "long") ctx.send("next", "", {.delay = std::chrono::years{10} + 1s});
      if (how == "overflow") ctx.send("next", "", {.delay = std::chrono::years{585}});
      if (how == "nan") ctx.send("next", "", {.delay = 1s * NAN});
      if (how == "reply") ctx.reply("", {.delay = 1s});
    }
    SAKIA_FUNCTION(second, ctx) { ctx.reply(ctx.input()); }
"""
PYTHON = """
    from datetime import timedelta

    @sakia.function
    def first(ctx):
        ctx.send("next", str(time.monotonic()), delay=eval(ctx.input().text()))

    @sakia.function
    def second(ctx):
        ctx.reply(str(time.monotonic() - float(ctx.input().text())))
"""
OUT_OF_RANGE = 'function "first" failed: ', 'a send to "next" must be from zero to ten years'


class Delay(PythonCase):
    def test_in_cpp(self):
        self.make("", THEN, source='"app.cpp"')
        self.write("app.cpp", CPP)
        self.assert_prints(self.run_app("--text", "zero"), b"A")
        started = time.monotonic()
        self.assert_prints(self.run_app("--text", "soon"), b"late")
        self.assertGreater(time.monotonic() - started, 0.3)
        for how in ("negative", "long", "overflow", "nan"):
            self.assert_fails(self.run_app("--text", how), 1, *OUT_OF_RANGE)
        self.assert_fails(self.run_app("--text", "reply"), 1, "a reply cannot have a delay")

    def test_in_python(self):
        self.make(PYTHON, THEN)
        for delay, least in [("0.2", 0.2), ("timedelta(milliseconds=150)", 0.15), ("None", 0)]:
            self.assertGreater(float(self.run_app("--text", delay, check=True).stdout), least)
        for delay in ("(-1e-12)", "4e8", "10**400", "float('nan')", "timedelta.max"):
            self.assert_fails(self.run_app("--text", delay), 1, *OUT_OF_RANGE)
        self.assert_fails(self.run_app("--text", "'2s'"), 1, "seconds or a timedelta, not str")

    def test_it_holds_back_only_its_own_object(self):
        code = """
            @sakia.function
            def first(ctx):
                ctx.send("next", "c", delay=0.2)
                ctx.send("next", "b", delay=0.1)
                ctx.send("next", "a")

            @sakia.function
            def second(ctx):
                ctx.reply("".join(got.text() for got in ctx.inputs()))
        """
        self.make(code, THEN.replace('"immediate"', '"redundant", k = 3, n = 3'))
        self.assert_prints(self.run_app(), b"abc")

    def test_a_delay_past_the_deadline_is_refused(self):
        self.make(PYTHON, THEN)
        done = self.run_app("--text", "3600", "--timeout", "50m")
        self.assert_fails(done, 1, "by 1h", "deadline of 50m")
