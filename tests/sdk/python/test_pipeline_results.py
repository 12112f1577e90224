"""The windows and joins of Python's pipelines, in real processes, against brute force."""

import collections
import json
import math
import random
import shutil

from server_support import Server
from support import APPS, ROOT, TestCase, sakia, wait_until

OPERATORS = APPS / "operators"
LATENESS = 25

Event = collections.namedtuple("Event", "side key time number")


def make_events(seed, count, start=1_000_000):
    """In order of arrival, with as much disorder as the app allows, and with silences."""
    chance = random.Random(seed)
    events, now = [], start
    for number in range(count):
        now += chance.choice([0, 0, 1, 2, 3, 5, 12, 13]) if chance.random() < 0.98 else 300
        side = chance.choice(["left", "left", "right", "right", "noise"])
        key = chance.choice(["a", "b", "c", "é", "10"])
        events.append(Event(side, key, now - chance.choice([0, 0, 4, 11, LATENESS]), number))
    return events


def text_of(events):
    return "".join(" ".join(map(str, event)) + "\n" for event in events).encode()


def windows(timed, size, slide):
    """`timed` has (key, time, value). Gives [key, start, end, values]."""
    found = collections.defaultdict(list)
    for key, time, value in timed:
        for start in range(time - size + 1, time + 1):
            if start % slide == 0:
                found[key, start].append(value)
    return [[key, start, start + size, values] for (key, start), values in found.items()]


def sessions(timed, gap):
    found = []
    for key, time, value in sorted(timed):
        if not (found and found[-1][0] == key and time <= found[-1][2]):
            found.append([key, time, 0, []])
        found[-1][2] = time + gap
        found[-1][3].append(value)
    return found


def model(events):
    events = [event for event in events if event.side != "noise"]
    timed = [(event.key, event.time, event.number) for event in events]

    def pairs(some, lower=-math.inf, upper=math.inf):
        lefts, rights = ([e for e in some if e.side == side] for side in ("left", "right"))
        found = ((a, b) for a in lefts for b in rights if a.key == b.key)
        return [(a, b) for a, b in found if lower <= b.time - a.time <= upper]

    def each(aggregate, found):
        return [[key, start, end, aggregate(values)] for key, start, end, values in found]

    counts = each(len, windows(timed, 20, 20))
    tenths = [(None, time, n / 10) for _, time, n in timed for _ in range(n % 3)]
    whole = windows([(event.key, event.time, event) for event in events], 20, 10)
    near = pairs(events, -9, 14)
    results = {
        "tumbling": counts,
        "sliding": each(sorted, windows(timed, 30, 20)),
        "floats": each(math.fsum, windows(tenths, 40, 10)),
        "session": each(sorted, sessions(timed, 12)),
        "long steps": each(sorted, sessions(timed, 5)),
        "sessions": each(len, windows([(None, s[2], 0) for s in sessions(timed, 12)], 50, 50)),
        "join": [
            [key, start, end, pair] for key, start, end, some in whole for pair in pairs(some)
        ],
        "interval": near,
        "bursts": each(len, sessions([(a.key, max(a.time, b.time), 0) for a, b in near], 7)),
        "ahead": pairs(events, 3, 8),
        "hottest": [a for a in counts if all(a[3] >= b[3] for b in counts if a[1] == b[1])],
    }
    assert all(results.values())
    return sorted(json.dumps([name, one]) for name, found in results.items() for one in found)


class Results(TestCase):
    def assert_results(self, done, events):
        self.assertEqual(done.returncode, 0, done.stderr.decode(errors="replace"))
        self.assert_same(done.stdout.decode().splitlines(), model(events))

    def assert_same(self, lines, expected):
        got, wanted = collections.Counter(lines), collections.Counter(expected)
        self.assertEqual((sorted(got - wanted)[:5], sorted(wanted - got)[:5]), ([], []))

    def test_one_request_in_any_order_and_before_1970(self):
        for seed, start in enumerate([1_000_000, -300]):
            events = make_events(seed, 200, start)
            random.Random(seed).shuffle(events)
            done = sakia("run", OPERATORS, "--input", "-", stdin=text_of(events))
            self.assert_results(done, events)

    def test_a_request_for_each_event(self):
        events = make_events(2, 200)
        self.assert_results(sakia("run", OPERATORS, "--stream", stdin=text_of(events)), events)

    def test_files_that_are_divided_among_executors_and_have_odd_line_ends(self):
        events = make_events(3, 200)
        lines = text_of(events).splitlines()
        padded = b"\r\n \t\r\n".join(line + b" " * 30_000 for line in lines[:150])
        self.write("in/large", b"\xef\xbb\xbf" + padded)
        self.write("in/mac", b"\r".join(lines[150:170]))
        self.write("in/joined", b"".join(b"\xef\xbb\xbf" + line + b"\n" for line in lines[170:190]))
        self.write("in/wide", b"\n".join(lines[190:]).decode().encode("utf-16"))
        self.assert_results(sakia("run", OPERATORS, "--input", self.folder / "in"), events)

    def test_from_a_file_into_a_file_on_a_server_that_is_killed(self):
        app = shutil.copytree(OPERATORS, self.folder / "app")
        folder = self.folder / "stream"
        with (app / "sakia.toml").open("a") as manifest:
            manifest.write(f'env.STREAM_FOLDER = "{folder}"\n')
        source, sink = self.write("stream/events", b""), folder / "results"
        events = make_events(4, 400)
        expected = model(events)

        def written():
            return sink.read_text().splitlines() if sink.exists() else []

        server = self.enterContext(Server(shared=folder))
        done = sakia("deploy", app, env=server.client_env)
        self.assertEqual(done.returncode, 0, done.stderr)
        text = text_of(events)
        with source.open("ab", buffering=0) as log:
            third = len(text) // 3 + 1
            for start in range(0, len(text), third):
                before = len(written())
                log.write(text[start : start + third])  # It ends within a line.
                wait_until(lambda before=before: len(written()) > before, "there are more results")
                server.kill()
                self.assertLess(len(written()), len(expected))
                server.start()
            log.write(text_of([Event("noise", "end", events[-1].time + 1000, 0)]))
        wait_until(lambda: len(written()) >= len(expected), "all results are written")
        self.assertEqual(server.stop(), 0)
        self.assert_same(written(), expected)

    def test_the_example(self):
        example = ROOT / "examples/python_pipeline"
        done = sakia("run", example, "--input", example / "clicks.jsonl")
        expected = [
            {"page": "/", "minute": 1700000040000, "views": 2},
            {"page": "/docs", "minute": 1700000040000, "views": 2},
            {"page": "/", "minute": 1700000100000, "views": 1},
            {"user": "ada", "began": 1700000040000, "clicks": 3},
            {"user": "bo", "began": 1700000050000, "clicks": 1},
            {"user": "ada", "began": 1700000130000, "clicks": 1},
        ]
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertCountEqual(map(json.loads, done.stdout.splitlines()), expected)
