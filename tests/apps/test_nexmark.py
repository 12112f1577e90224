"""apps/nexmark against DuckDB: from files, streams and sources, and through kills."""

import json
import subprocess
from collections import Counter

from nexmark_case import GENERATOR, NEXMARK, QUERIES, NexmarkCase, generate, kill_executors
from server_support import Server
from support import sakia, wait_until


def run(query, *arguments, stdin=b""):
    return sakia("run", NEXMARK, "--entry", query, *arguments, stdin=stdin)


class NexmarkTest(NexmarkCase):
    def check(self, queries, events, *arguments, stdin=b""):
        for query in queries:
            with self.subTest(query):
                done = run(query, *arguments, stdin=stdin)
                self.assertEqual(done.returncode, 0, done.stderr)
                self.assert_lines(query, done.stdout, events)

    def test_a_file_in_order(self):
        events = generate(events=20_000, rate=500, seed=2)
        self.check(QUERIES, events, "--input", self.write("ordered", events))

    def test_a_stream_of_single_events_with_disorder(self):
        events = generate(events=3000, rate=25, auctions=10, people=20, disorder=4000)
        self.check(QUERIES, events, "--stream", stdin=events)

    def test_from_a_source_into_sinks(self):
        self.log.write_bytes(self.events)
        for name, text in self.files().items():
            self.write(f"app/{name}", text.encode())
        self.assert_prints(sakia("run", self.folder / "app", "--executors", 3), b"")
        self.assert_exact()

    def test_through_kills_of_executors_and_of_the_server(self):
        server = self.enterContext(Server("--executors", 2, shared=self.folder))
        server.deploy("nexmark", self.files())

        def lose_executors():
            wait_until(lambda: kill_executors(server), "an executor is killed")

        def restart():
            server.kill()
            server.start()

        self.append_with_faults(lose_executors, restart, lose_executors, restart)
        self.assert_exact(server)

    def test_events_as_other_programs_write_them(self):
        rows = [json.loads(line) for line in generate(events=2000, rate=50).splitlines()]
        rows[10]["extra"] = 'a "quoted", caf\u00e9 \\ and more'
        rows[11]["extra"] = ""
        lines = [json.dumps({"more": [{"id": 1}]} | dict(reversed(row.items()))) for row in rows]
        saved = self.write("saved", ("\ufeff" + "\r\n\r\n".join(lines)).encode())
        self.check(["q0", "q3"], "\n".join(lines).encode(), "--input", saved)

    def test_a_wrong_line_is_shown_and_loses_no_other(self):
        events = generate(events=2000, rate=50)
        bid = events.splitlines()[10]
        wrong = {
            bid[:-30]: "not one JSON object",
            bid + bid: "not one JSON object",
            b"[1]": "not one JSON object",
            bid.replace(b'"bid"', b'"Bid"'): "its kind is not",
            bid.replace(b'"price":', b'"cost":'): "no whole number for price",
            bid.replace(b'"price":', b'"price":0.'): "no whole number for price",
            bid.replace(b',"auction"', b'000,"auction"'): "is not from 1840 to 2099",
        }
        done = run("q11", "--input", "-", stdin=b"\n".join([*wrong, events]))
        self.assertEqual(done.returncode, 1)
        self.assert_lines("q11", done.stdout, events)
        for line, cause in wrong.items():
            shown = [one for one in done.stderr.splitlines() if one.endswith(b": " + line[:500])]
            if len(line) <= 500:
                self.assertIn(cause.encode(), shown[0])
        self.assertIn(f"rejected {len(wrong)} records".encode(), done.stderr)

    def test_the_generator(self):
        ordered = generate(events=5000, rate=1000).splitlines()
        mixed = generate(events=5000, rate=1000, disorder=300).splitlines()
        self.assertEqual(sorted(mixed), sorted(ordered))
        events = [json.loads(line) for line in mixed]
        kinds = Counter(event["kind"] for event in events)
        self.assertEqual(kinds, {"person": 100, "auction": 300, "bid": 4600})
        highest = disorder = 0
        for event in events:
            highest = max(highest, event["date_time"])
            disorder = max(disorder, highest - event["date_time"])
        self.assertIn(disorder, range(200, 300))
        refused = subprocess.run([GENERATOR, "--rate", "0"], capture_output=True)
        self.assert_fails(refused, 2, "--rate")
