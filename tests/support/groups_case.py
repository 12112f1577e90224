"""What holds for `serial` when its groups are divided, be it among shards or among nodes."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import msgpack
from cluster_case import insist
from partitions_case import origin_of
from server_support import OBJECTS
from support import PATIENCE, wait_until

MANIFEST = """
name = "lines"
source = "lines.py"
entry = "step"
env = {{ FOLDER = "{folder}" }}
buckets.steps = {{}}
triggers = [
  {{ bucket = "steps", kind = "immediate", run = "step" }},
  {{ bucket = "answers", kind = "immediate", run = "answer" }},
]
[functions]
step = {{ serial = "group", sends = ["answers"], concurrency = 50 }}
answer = {{}}
forward = {{ sends = {sends} }}
"""

CODE = """
import os, time
from pathlib import Path
import sakia

FOLDER = Path(os.environ["FOLDER"])


def note(ctx, what):
    with (FOLDER / "notes").open("a") as file:
        file.write(f"{ctx.input().group()} {what} {ctx.input().text()[:20].strip()}\\n")


@sakia.function
def step(ctx):
    text = ctx.input().text()
    note(ctx, "begin")
    time.sleep(0.002)
    while text.startswith("held") and not (FOLDER / text).exists() and not ctx.cancelled():
        time.sleep(0.01)
    note(ctx, "end")
    if text == "broken" and not (FOLDER / "mended").exists():
        raise sakia.Fatal("it is broken")
    if text.startswith("held-parent"):
        ctx.call("step", "child", group=ctx.input().group(), reply_to="answers")
    else:
        ctx.reply(text[:20])


@sakia.function
def answer(ctx):
    ctx.reply(ctx.input())


@sakia.function
def forward(ctx):
    ctx.send("steps", ctx.input().text(), group=ctx.input().group())
"""


class LinesCase:
    """It needs `server` with the app "lines", the folder `shared`, `doors()` for ways in, and
    `partitions`, their number.
    """

    def lines(self, sends="[]"):
        return {"sakia.toml": MANIFEST.format(folder=self.shared, sends=sends), "lines.py": CODE}

    def spread_groups(self):
        """Gives a group of each partition. The home's is first."""
        doors = itertools.cycle(self.doors())
        rounds = [{}]

        def origin_for(group):
            answer = insist(lambda: next(doors).call("lines", b"x", group=group))
            return origin_of(answer.expect(200).headers["Sakia-Request-Id"])

        def has_settled():
            self.exchange_terms()
            rounds.append({f"g{number}": origin_for(f"g{number}") for number in range(36)})
            return rounds[-1] == rounds[-2] and len(set(rounds[-1].values())) == self.partitions

        wait_until(has_settled, "each partition has groups", 60)
        found = {origin: group for group, origin in rounds[-1].items()}
        home = origin_of(self.put([("home", "x")], delay="1us"))
        return [found.pop(home), *found.values()]

    def exchange_terms(self):
        """Often enough for a slot to move, or a claim to arrive."""
        for _ in range(4):
            insist(lambda: self.server.request("GET", "/v1/apps/lines")).expect(200)

    def put(self, objects, **query):
        """Of pairs of a group and a text, which the body labels."""
        body = b"".join(
            msgpack.packb([b"", group.encode(), None, len(text)]) + text.encode()
            for group, text in objects
        )
        path, fields = "/v1/apps/lines/buckets/steps", {"Content-Type": OBJECTS}
        answer = self.server.request("POST", path, body, query=query, headers=fields)
        return answer.expect(202).json()["id"]

    def notes(self, group):
        lines = map(str.split, (self.shared / "notes").read_text().split("\n")[:-1])
        return [(what, text) for name, what, text in lines if name == group and text != "x"]

    def hold(self, group, text="held"):
        request = self.put([(group, text)])
        wait_until(lambda: ("begin", text) in self.notes(group), "it has begun")
        return request

    def finish(self, requests):
        for request in requests:
            insist(lambda request=request: self.server.result(request)).expect(200)

    def assert_in_turn(self, group, texts):
        wanted = [(what, text) for text in texts for what in ("begin", "end")]
        self.assertEqual(self.notes(group), wanted)


class GroupsCase(LinesCase):
    def test_a_groups_calls_meet_in_one_line_wherever_they_arrive(self):
        groups = self.spread_groups()
        doors = self.doors()
        requests = {group: [] for group in groups}
        for number, group in itertools.product(range(6), groups):
            door = doors[number % len(doors)]
            requests[group].append(door.submit("lines", b"%d" % number, group=group))
            requests[group].append(self.put([(group, f"put{number}")]))
        for group, own in requests.items():
            self.finish(own)
            self.assert_in_turn(group, [text for n in range(6) for text in (f"{n}", f"put{n}")])
        origins = [{origin_of(request) for request in own} for own in requests.values()]
        self.assertEqual([len(one) for one in origins], [1] * self.partitions)
        self.assertEqual(len(set.union(*origins)), self.partitions)

    def test_a_put_for_several_partitions_waits_only_in_the_groups_that_are_busy(self):
        home, busy, free, *_ = self.spread_groups()
        requests = [self.hold(busy), self.put([(busy, "a")])]
        requests.append(self.put([(busy, "b"), (free, "b"), (home, "b"), (busy, "c")]))
        requests += [self.put([(group, "d")]) for group in (busy, free)]
        self.finish(requests[-1:])
        self.assertEqual(self.notes(busy), [("begin", "held")])
        (self.shared / "held").touch()
        self.finish(requests)
        self.assert_in_turn(busy, ["held", *"abcd"])
        self.assert_in_turn(free, "bd")
        self.assertNotEqual(origin_of(requests[0]), origin_of(requests[2]))

    def test_delayed_puts_and_large_calls_keep_their_places(self):
        for number, group in enumerate(self.spread_groups()[1:3]):
            requests = [self.hold(group, f"held{number}"), self.put([(group, "a")])]
            if number == 0:
                requests.append(self.doors()[1].submit("lines", "b".ljust(300_000), group=group))
            else:
                requests.append(self.put([(group, "b")], delay="1us"))
            requests.append(self.put([(group, "c")]))
            (self.shared / f"held{number}").touch()
            self.finish(requests)
            self.assert_in_turn(group, [f"held{number}", *"abc"])

    def test_a_retry_goes_to_the_front_of_another_partitions_line(self):
        group = self.spread_groups()[1]
        broken = self.put([(group, "broken")])
        self.server.result(broken).expect(500)
        requests = [self.hold(group), self.put([(group, "a")])]
        (self.shared / "mended").touch()
        self.server.request("POST", f"/v1/requests/{broken}/retry").expect(202)
        (self.shared / "held").touch()
        self.finish([broken, *requests])
        self.assert_in_turn(group, ["broken", "held", "broken", "a"])

    def test_a_parent_gets_its_child_of_the_same_group_while_their_slot_moves(self):
        group = self.spread_groups()[1]
        parent = self.hold(group, "held-parent")
        delayed = self.put([(group, "a")], delay="1us")
        (self.shared / "held-parent").touch()
        self.assertEqual(self.server.result(parent).body, b"child")
        self.finish([delayed])
        self.assert_in_turn(group, ["held-parent", "a", "child"])

    def test_a_version_that_fires_in_any_group_waits_for_the_lines_of_the_last(self):
        group = self.spread_groups()[1]
        requests = [self.hold(group), self.put([(group, "a")])]
        self.server.deploy("lines", self.lines(sends='["steps"]'))
        requests.append(self.server.submit("lines", b"b", entry="forward", group=group))
        (self.shared / "held").touch()
        self.finish(requests)
        self.assert_in_turn(group, ["held", *"ab"])
        self.assertNotEqual(origin_of(requests[0]), origin_of(requests[2]))

    def test_a_call_is_cancelled_when_its_caller_leaves(self):
        group = self.spread_groups()[1]
        connections = [door.connect() for door in self.doors()]
        for connection in connections:
            fields = {"Authorization": f"Bearer {self.server.token}"}
            connection.request("POST", f"/v1/apps/lines/call?group={group}", b"held", fields)

        def await_count(state, count):
            def listed():
                return self.server.get("/v1/requests", app="lines", state=state)["requests"]

            wait_until(lambda: len(listed()) == count, f"all are {state}")

        await_count("running", len(connections))
        for connection in connections:
            connection.close()
        await_count("cancelled", len(connections))


class OrderedLoad:
    """One client for each group, whose keyed calls follow each other without a break."""

    def __init__(self, test, groups):
        self.test, self.requests = test, {group: [] for group in groups}
        self._stopping = threading.Event()
        pool = ThreadPoolExecutor(len(groups))
        test.addCleanup(pool.shutdown, wait=False)
        test.addCleanup(self._stopping.set)
        self._loops = [pool.submit(self._run, group) for group in groups]

    def _run(self, group):
        for number in itertools.count():
            if self._stopping.wait(0.1):
                return
            key = {"Idempotency-Key": f"{group} {number}"}
            query = {"group": group, "async": "true"}
            answer = insist(
                lambda n=number, key=key, query=query: self.test.server.call(
                    "lines", b"%d" % n, key, **query
                )
            )
            self.requests[group].append(answer.expect(202).json()["id"])

    def await_more(self):
        counts = {group: len(own) for group, own in self.requests.items()}

        def has_more():
            for loop in self._loops:
                if loop.done():
                    loop.result()
            return all(len(self.requests[group]) > count + 2 for group, count in counts.items())

        wait_until(has_more, "each group gets calls", 60)

    def finish(self):
        """Checks that all have run in order. One that a kill has cut off may have run again, with
        those that its engine had not stored yet, but nothing may be skipped."""
        self._stopping.set()
        for loop in self._loops:
            loop.result(PATIENCE)
        for group, own in self.requests.items():
            self.test.finish(own)
            notes = [(what, text) for what, text in self.test.notes(group) if text.isdigit()]
            due = 0
            for what, text in notes:
                self.test.assertLessEqual(int(text), due, notes)
                due = int(text) + (what == "end")
            self.test.assertEqual(due, len(own), notes)
