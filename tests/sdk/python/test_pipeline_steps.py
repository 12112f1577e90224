"""Python's pipelines on bad records, late events and wrong use, and their aggregates and keys."""

import enum
import math
import pickle
import random
import sys
import textwrap
import unittest
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

from server_support import Server
from support import ROOT, TestCase, sakia, wait_until

sys.path.insert(0, str(ROOT / "sdk/python"))
import sakia as library
from sakia._stream.stored import key_text

START = """
import json, sakia
job = sakia.Pipeline("steps", groups=2)
"""
# Lines are `key time`.
KEYED = """
events = job.lines().map(str.split).event_time(lambda event: int(event[1]))
keyed = events.key_by(lambda event: event[0])
def show(name, stream): stream.map(lambda event: f"{name} {json.dumps(event)}").reply()
"""


class Steps(TestCase):
    def app(self, *code, start=START):
        self.write("app/job.py", "".join(map(textwrap.dedent, (start, *code))))
        return self.write("app/sakia.toml", 'name = "steps"\nworkflow = "job.py"\n').parent

    def lines_of(self, done, status=0):
        self.assertEqual(done.returncode, status, done.stderr.decode(errors="replace"))
        return sorted(done.stdout.decode().splitlines())

    def test_a_record_that_raises_is_shown_and_stops_nothing(self):
        app = self.app('job.lines().map(json.loads).map(lambda e: str(e["n"])).reply()')
        done = sakia("run", app, "--text", '{"n": 1}\n{"m": "\u2028"}\n{oops\x1b\n{"n": 2}')
        self.assertEqual(self.lines_of(done, 1), ["1", "2"])
        error = done.stderr.decode()
        self.assertIn("rejected 2 records", error)
        self.assertIn("map at job.py:3: KeyError: 'n': {\"m\": ", error)
        self.assertRegex(error, r"JSONDecodeError: .*: \{oops\?")

    def test_each_kind_of_step_rejects_only_its_record(self):
        app = self.app("""
            import datetime
            class Picky(sakia.Count):
                def add(self, event):
                    if event == "add": raise ValueError
                    self.event = (lambda: 0) if event == "pickle" else event
                    super().add(event)
                def result(self): return 1 // (self.event != "result")
            def spread(event):
                yield event
                assert event != "flat_map"
            TIMES = {"naive": datetime.datetime(2020, 1, 1), "text": "1", "far": 10**15,
                     "nan": float("nan"), "ok": datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)}
            (job.lines().filter(lambda event: 1 // (event != "filter")).flat_map(spread)
                .event_time(lambda event: TIMES.get(event, 1.5))
                .key_by(lambda event: [] if event == "key" else event)
                .tumbling(1).aggregate(Picky)
                .map(lambda w: {"reply": 5, "lone": "\\ud800"}.get(w.key, w.key)).reply())
            job.rejected().map(lambda r: f"{r.step.split()[0]}: {r.record}").reply()
        """)
        words = "ok filter flat_map naive text far nan key add pickle result reply lone"
        done = sakia("run", app, "--text", words.replace(" ", "\n"))
        expected = [
            *("ok", "filter: filter", "flat_map: flat_map", "key_by: key", "tumbling: add"),
            *(f"event_time: {word}" for word in ("naive", "text", "far", "nan")),
            "tumbling: the key 'pickle' from 1 to 1",
            "tumbling: the key 'result' from 0 to 1000",
            "reply: Windowed(key='reply', start=0, end=1000, value=1)",
            "reply: Windowed(key='lone', start=0, end=1000, value=1)",
        ]
        self.assertEqual(self.lines_of(done), sorted(expected))

    def test_late_events_fail_a_request_unless_they_are_taken_or_dropped(self):
        code = 'show("count", keyed.tumbling("10ms").aggregate(sakia.Count))'
        expected = ['count ["a", 0, 10, 1]', 'count ["a", 50, 60, 1]']
        stream = b"a 1\na 50\na 2\n"
        done = sakia("run", self.app(KEYED, code), "--stream", stdin=stream)
        self.assertEqual(self.lines_of(done, 1), expected)
        self.assertIn(b"late", done.stderr)
        dropping = KEYED.replace("[1]))", "[1]), drop_late=True)")
        done = sakia("run", self.app(dropping, code), "--stream", stdin=stream)
        self.assertEqual(self.lines_of(done), expected)

    def test_each_kind_of_window_gives_its_late_events(self):
        code = """
            kinds = {"fixed": keyed.sliding(0.02, 0.01), "gap": keyed.session("5ms")}
            for name, windows in kinds.items():
                counts = windows.aggregate(sakia.Count)
                counts.filter(lambda _: False).reply()
                show(f"{name} late", counts.late())
                show(f"{name} event", counts.late_events())
            pairs = keyed.interval_join(keyed, 0, "4ms")
            pairs.filter(lambda _: False).reply()
            for name, side in zip(("left", "right"), pairs.late_events()): show(name, side)
        """
        done = sakia("run", self.app(KEYED, code), "--stream", stdin=b"a 1\na 50\nb 2\n")
        names = ("fixed event", "gap event", "left", "right")
        expected = [f'{name} ["b", "2"]' for name in names]
        expected += ['fixed late ["b", 0, 10, 1]', 'gap late ["b", 2, 7, 1]']
        self.assertEqual(self.lines_of(done), sorted(expected))

    def test_look_up_messages_arrival_time_and_functions_of_its_own(self):
        app = self.app("""
            names = job.messages().map(lambda message: message.text()).look_up(
                "names", str, lambda text, row: row.text() if row else "nobody")
            counts = names.arrival_time().key_by(str).tumbling("365d").aggregate(sakia.Count)
            counts.send_each("counts", lambda w: w.key, lambda w: str(w.value))
            flow = job.workflow()
            flow.function(lambda ctx: ctx.collection("names").put("1", "ada"), name="fill",
                          writes="names")
            flow.function(lambda ctx: ctx.reply(f"{ctx.input().key()} {ctx.input().text()}\\n"),
                          name="show")
            flow.trigger("counts", "immediate", run="show")
        """)
        data = ("--data-dir", self.folder / "data")
        self.assert_prints(sakia("run", app, "--entry", "fill", *data), b"")
        done = sakia(
            "run", app, *data, "--text=1", "--text=2", "--text=1", "--text=" + "x" * 70_000
        )
        self.assertEqual(self.lines_of(done), ["ada 2", "nobody 2"])

    def test_a_child_request_reaches_no_function_that_unpickles(self):
        code = """
            counts = keyed.tumbling("10ms").aggregate(sakia.Count).named("counts")
            show("count", counts)
            show("late", counts.late())
            def parent(ctx): ctx.call(ctx.input().text(), "bytes", reply_to="results")
            flow = job.workflow()
            flow.function(parent, name="parent", sends=["results"])
        """
        app = self.app(KEYED, code)
        for entry in ("counts", "counts_late", "rejected"):
            done = sakia("run", app, "--entry", "parent", "--text", entry)
            self.assert_fails(done, 1, "only its window may start this function")

    def test_lines_keep_their_order_when_a_file_is_divided_or_hedged(self):
        text = b"".join(b"%d %s\n" % (number, b"x" * 1000) for number in range(5000))
        for options in ("", ', rerun="50ms"'):
            start = START.replace("groups=2", "groups=2" + options)
            app = self.app("job.lines().reply()", start=start)
            self.assertTrue(sakia("run", app, "--input", "-", stdin=text).stdout == text)

    def test_a_workflow_that_cannot_be_found_is_refused_with_the_cause(self):
        cases = {
            "job = None": "no variable at its top level holds",
            "job.lines().reply(); other = sakia.Workflow('b')": "as job and other",
            "job.lines().map(str)": "map at job.py:3: its events go nowhere",
            "1 / 0": "ZeroDivisionError",
            "import os; os._exit(0)": "exited before",
            "job = sakia.Workflow('a', python='x')": "`python`, which belongs in the manifest",
        }
        for code, cause in cases.items():
            with self.subTest(code):
                self.assert_fails(sakia("check", self.app(code)), 2, "sakia.toml:2", cause)
        self.write("app/sakia.toml", 'name = "a"\nworkflow = "job.py"\npython = "./absent"\n')
        self.assert_fails(sakia("check", self.folder / "app"), 2, "cannot start the Python")

    def test_on_a_server_it_is_described_in_the_sandbox_and_refuses_other_state(self):
        secret = self.write("outside", "")
        code = f"""
            import os
            assert not os.path.exists({str(secret)!r})
            show("sum", keyed.tumbling("1s").aggregate(sakia.KIND, len).named("totals"))
        """
        with Server() as server:
            server.deploy("steps", self.app(KEYED, code.replace("KIND", "Count")))
            server.call("steps", b"a 1").expect(200)
            server.deploy("steps", self.app(KEYED, code.replace("KIND", "Sum")))
            server.call("steps", b"a 5000").expect(200)

            def failed():
                return server.get("/v1/requests", state="failed")["requests"]

            wait_until(failed, "the window has failed")
            error = server.result(failed()[0]["id"]).json()
            self.assertIn("an object that other code stored", str(error))

    def test_a_server_refuses_its_source_or_sink_outside_the_sandbox(self):
        path = str(self.write("outside", ""))
        cases = {
            f'job.source("file", path={path!r}).lines().reply()': b"sandbox.read_only",
            f'job.lines().sink("file", path={path!r})': b"sandbox.writable",
        }
        with Server() as server:
            for code, cause in cases.items():
                files = {file.name: file.read_text() for file in self.app(code).iterdir()}
                self.assertIn(cause, server.upload("steps", files).expect(400).body)


class Building(unittest.TestCase):
    def test_a_wrong_step_is_refused_with_its_line(self):
        def timed(job):
            return job.lines().event_time(int)

        def keyed(job):
            return timed(job).key_by(str)

        class Local(library.Count):
            pass

        def counts(job):
            return keyed(job).tumbling(1).aggregate(library.Count)

        cases = {
            "call event_time": lambda j: j.lines().key_by(str).tumbling(1).aggregate(library.Count),
            "whole milliseconds": lambda j: keyed(j).tumbling("10 parsecs"),
            "is no duration": lambda j: keyed(j).session(timedelta(microseconds=1500)),
            "from 1 ms": lambda j: keyed(j).tumbling(0),
            "its slide": lambda j: keyed(j).sliding("1s", "2s"),
            "lower bound": lambda j: keyed(j).interval_join(keyed(j), 2, 1),
            "key_by.. on both": lambda j: keyed(j).join(timed(j)),
            "different pipelines": lambda j: timed(j).merge(timed(library.Pipeline("b"))),
            "or neither": lambda j: timed(j).merge(j.lines()),
            "1024 groups": lambda j: timed(j).key_by(str, 0).tumbling(1).aggregate(library.Count),
            "takes a class": lambda j: keyed(j).tumbling(1).aggregate(library.Count()),
            "lacks add": lambda j: keyed(j).tumbling(1).aggregate(list),
            "with pickle": lambda j: keyed(j).tumbling(1).aggregate(Local),
            "is none": lambda j: j.lines().map("field"),
            "the first window": lambda j: counts(j).event_time(int),
            "pipeline sets late": lambda j: j.lines().event_time(int, late="bucket"),
            "negative": lambda j: j.lines().event_time(int, -1),
            "go nowhere": lambda j: (counts(j), j.workflow()),
            "bucket rejected;": lambda j: (j.lines().send("rejected"), j.workflow()),
            "bucket ingest_read;": lambda j: (j.lines().send("ingest_read"), j.workflow()),
            "bucket own;": lambda j: (counts(j).named("own").send("own"), j.workflow()),
            "before you call": lambda j: (j.lines().reply(), j.workflow(), j.lines().reply()),
        }
        for cause, build in cases.items():
            pattern = rf"at test_pipeline_steps.py:\d+: .*{cause}"
            with self.subTest(cause), self.assertRaisesRegex(library.UsageError, pattern):
                build(library.Pipeline("a"))


class Values(unittest.TestCase):
    def test_aggregates_do_not_depend_on_order_or_batches(self):
        chance = random.Random(1)
        pool = [1, 1.0, -0.0, 0, 0.1, 1e300, -1e300, 5e-324, 2**70, -7, 1 / 3]
        for _ in range(300):
            values = chance.choices(pool, k=chance.randint(1, 12))
            exact = sum(map(Fraction, values))
            models = {
                library.Count: len(values),
                library.Sum: float(exact) if float in map(type, values) else exact,
                library.Mean: float(exact / len(values)),
                library.Min: min(values),
                library.Max: max(values),
            }
            for kind, expected in models.items():
                shown = set()
                for _ in range(3):
                    chance.shuffle(values)
                    parts = {}
                    for value in values:
                        parts.setdefault(chance.randrange(3), kind()).add(value)
                    whole, *others = pickle.loads(pickle.dumps(list(parts.values())))
                    for other in others:
                        whole.merge(other)
                    self.assertEqual(whole.result(), expected, (kind, values))
                    shown.add(repr(whole.result()))
                self.assertEqual(len(shown), 1, (kind, values))

    def test_aggregates_refuse_what_would_spoil_them(self):
        for kind in (library.Sum, library.Mean, library.Min, library.Max):
            for value in (math.nan, None, Decimal("NaN")):
                aggregate = kind()
                with self.subTest((kind, value)):
                    self.assertRaises(
                        (TypeError, ValueError, ArithmeticError), aggregate.add, value
                    )
                    aggregate.add(2)
                    self.assertEqual(aggregate.result(), 2)

    def test_different_keys_have_different_texts(self):
        side = enum.Enum("Side", "left right")
        simple = [None, True, 0, 1, -1, "", "1", "None", "s", "1:1", b"", b"1", (), *side]
        keys = simple + [(a,) for a in simple] + [(a, b) for a in simple for b in simple]
        self.assertEqual(len(set(map(key_text, keys))), len(keys))
        self.assertEqual(key_text(enum.StrEnum("Name", "ada").ada), key_text("ada"))
        self.assertEqual(key_text(("é", 12)), "(2:sé2:12")  # Stored windows rely on it.
