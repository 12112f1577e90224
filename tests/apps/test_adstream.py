"""apps/adstream through the command: files, streams, and lines that are wrong."""

import gzip
import json
import select
import shutil
import subprocess
import sys

from support import PATIENCE, ROOT, TestCase, sakia

APP = ROOT / "apps/adstream"
(CAMPAIGN, ADS), (OTHER_CAMPAIGN, OTHER_ADS), *_ = json.loads(
    (APP / "campaigns.json").read_text()
).items()
START = 1_700_000_000_000


def event(offset, ad=ADS[0], **fields):
    fields = {"ad_id": ad, "event_type": "view", "event_time": START + offset} | fields
    return json.dumps(fields).encode() + b"\n"


def row(offset, campaign=CAMPAIGN, **counts):
    start = START + offset
    return {"window_start": start, "window_end": start + 10_000, "campaign_id": campaign} | counts


def script(name, *arguments):
    return subprocess.run([sys.executable, APP / name, *map(str, arguments)], capture_output=True)


class AdStreamTest(TestCase):
    def rows(self, *arguments, stdin=b"", app=APP):
        done = sakia("run", app, *arguments, stdin=stdin)
        self.assertEqual(done.returncode, 0, done.stderr)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def check(self, events, rows, *options):
        results = self.write("results", "".join(json.dumps(each) + "\n" for each in rows))
        return script("check.py", self.write("checked", events), results, *options)

    def assert_exact(self, events, rows, *options):
        done = self.check(events, rows, *options)
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_counts_views_by_campaign_and_window(self):
        events = [
            event(10_000),
            event(9_999, ADS[9]),
            event(0),
            event(5, event_type="click"),
            event(5, OTHER_ADS[0], event_time=str(START + 5)),
        ]
        self.assertEqual(
            self.rows("--input", "-", stdin=b"".join(events)),
            [row(0, views=2), row(0, OTHER_CAMPAIGN, views=1), row(10_000, views=1)],
        )

    def test_empty_input(self):
        self.assertEqual(self.rows("--input", self.write("empty", b"")), [])
        self.assertEqual(self.rows("--stream"), [])

    def test_large_unordered_files_are_exact(self):
        events = script("generate.py", 60_000, "--disorder", 900_000, "--malformed", 0.01).stdout
        cut = events.index(b"\n", len(events) // 2)
        late, early = self.write("late", events[cut:]), self.write("early", events[:cut])
        self.assert_exact(events, self.rows("--input", late, "--input", early))

    def test_a_file_as_windows_saves_it(self):
        events = b"\xef\xbb\xbf" + (event(1) + b"\n \n" + event(2)).replace(b"\n", b"\r\n").strip()
        self.assertEqual(self.rows("--input", "-", stdin=events), [row(0, views=2)])

    def test_large_files_that_are_compressed_or_in_utf_16_or_end_lines_in_cr(self):
        events = b"".join(event(n % 20_000) for n in range(40_000)).replace(b"\n", b"\r")
        expected = [row(0, views=20_000), row(10_000, views=20_000)]
        for saved in (events, gzip.compress(events, 1), events.decode().encode("utf-16")):
            self.assertEqual(self.rows("--input", self.write("events", saved)), expected)
        self.assert_exact(events, expected)
        cut = self.write("cut.gz", gzip.compress(events, 1)[:-9])
        self.assert_fails(sakia("run", APP, "--input", cut), 1, '"cut.gz"', "cut short")

    def test_a_time_in_another_unit_is_malformed(self):
        for time, unit in [
            (START // 1000, "seconds"),
            (f"{START // 1000}.25", "seconds"),
            (START * 1000, "microseconds"),
            (START * 1_000_000, "nanoseconds"),
        ]:
            events = event(0) + event(0, event_time=time)
            rows = self.rows("--input", "-", stdin=events)
            [report] = [each for each in rows if each != row(0, views=1)]
            self.assertEqual(report["malformed_lines"], 1)
            self.assertIn(f"is in {unit};", report["cause"])
            self.assert_exact(events, rows)

    def test_wrong_lines_are_counted_and_stop_nothing(self):
        wrong = [
            b'{"ad_id": "\xff\n',
            b"[1, 2]\n",
            b"[" * 100_000 + b"\n",
            event(0).strip() + event(0),
            event(0, 7),
            event(0, event_type=None),
            event(0, event_time="noon"),
            event(0, event_time=""),
            event(0, event_time=-1),
            event(0, event_time=START * 1000),
            event(0, user_id="x" * 2**20),
        ]
        events = b"".join(
            [event(1), *wrong, event(2, "stray"), event(3, event_type="View"), event(3)]
        )
        cause = "it is not one JSON object in UTF-8"
        unlisted = "it is not in the app's campaigns.json"
        rows = self.rows("--input", "-", stdin=events)
        self.assertCountEqual(
            rows,
            [
                row(0, views=2),
                {"malformed_lines": len(wrong), "first": '{"ad_id": "?', "cause": cause},
                {"views_of_unknown_ads": 1, "first": "stray", "cause": unlisted},
                {"events_of_unknown_types": 1, "first": "View"},
            ],
        )
        self.assert_exact(events, rows)
        self.assert_exact(events, self.rows("--stream", stdin=events))

    def test_an_ordered_stream_has_no_late_events(self):
        events = script("generate.py", 20_000, "--rate", 100, "--malformed", 0.01).stdout
        self.assert_exact(events, self.rows("--stream", stdin=events))

    def test_an_unordered_stream_reports_its_late_events(self):
        events = event(1) + event(10_001) + event(2) + event(10_002)
        self.assertCountEqual(
            self.rows("--stream", stdin=events),
            [row(0, views=1), row(10_000, views=2), row(0, late_views=1)],
        )

    def test_an_event_from_the_future_makes_none_late(self):
        decades = 2_000_000_000_000
        self.assertEqual(
            self.rows("--stream", stdin=event(1) + event(decades) + event(2)),
            [row(0, views=2), row(decades, views=1)],
        )

    def test_with_idle_the_last_window_fires_while_the_stream_is_open(self):
        app = self.changed(length_ms=10_000, idle_ms=1000)
        process = self.start("run", app, "--stream", bufsize=0)
        process.stdin.write(event(9_900))
        self.assertTrue(select.select([process.stdout], [], [], PATIENCE)[0])
        self.assertEqual(json.loads(process.stdout.readline()), row(0, views=1))
        self.assertEqual(process.communicate(timeout=PATIENCE)[0], b"")
        self.assertEqual(process.returncode, 0)

    def changed(self, **window):
        app = shutil.copytree(APP, self.folder / "app", dirs_exist_ok=True)
        (app / "window.json").write_text(json.dumps(window))
        return app

    def test_sliding_windows_with_lateness(self):
        app = self.changed(length_ms=20_000, slide_ms=10_000, lateness_ms=5000)
        rows = self.rows("--stream", stdin=event(1) + event(14_000) + event(2), app=app)
        self.assertEqual(
            [(each["window_start"] - START, each["views"]) for each in rows],
            [(-10_000, 2), (0, 3), (10_000, 1)],
        )

    def test_the_length_of_the_window_stands_once(self):
        rows = self.rows("--stream", stdin=event(1999), app=self.changed(length_ms=1000))
        self.assertEqual(rows, [row(1000, views=1) | {"window_end": START + 2000}])

    def test_a_wrong_window_is_refused(self):
        for window, cause in [
            ({"length_ms": 0}, "from 1 ms"),
            ({"length_ms": "10s"}, "window.json"),
            ({"length_ms": 1000, "slide": 500}, 'it has "slide"'),
        ]:
            self.assert_fails(sakia("check", self.changed(**window)), 2, cause)

    def test_the_checker_finds_wrong_results(self):
        events = event(1) + event(2)
        for rows in (
            [],
            [row(0, views=3)],
            [row(0, views=1), row(0, views=1)],
            [row(0, views=1), row(0, late_views=1)],
            [row(0, views=2), {"malformed_lines": 1}],
        ):
            self.assertIn(b"wrong", self.check(events, rows).stderr)
        self.assert_exact(events, [row(0, views=1), row(0, late_views=1)], "--allow-late")
