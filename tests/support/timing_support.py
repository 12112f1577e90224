"""An app for tests of `serial`, `rate` and schedules. Its functions write down when they run."""

import json
from datetime import datetime
from itertools import pairwise
from statistics import mean, median

from cluster_support import NODE_NAME
from support import TestCase, wait_until

MANIFEST = """
name = "timing"
source = "timing.py"
entry = "spread"
env = {{ FOLDER = "{folder}", VERSION = "{version}" }}
collections.totals = {{ consistency = "{consistency}" }}
triggers = [
  {{ bucket = "step", kind = "immediate", run = "step" }},
  {{ bucket = "add", kind = "immediate", run = "add" }},
  {{ bucket = "fetch", kind = "immediate", run = "fetch" }},
  {{ bucket = "poll", kind = "immediate", run = "poll" }},
]
[functions]
spread = {{ sends = ["step", "add", "fetch", "poll"] }}
step = {{ serial = "group", backoff = "100ms" }}
add = {{ serial = "group", writes = ["totals"] }}
fetch = {{ rate = "{rate}", backoff = "1ms" }}
poll = {{ rate = "10/s", backoff = "0s", attempts = 1000 }}
tick = {{ writes = ["totals"] }}
"""

CODE = f'''
import json, os, time
from pathlib import Path
import sakia

FOLDER = Path(os.environ["FOLDER"])


def note(ctx, what):
    line = dict(what=what, at=time.time(), text=ctx.input().text(), group=ctx.input().group())
    line |= dict(version=os.environ["VERSION"], attempt=ctx.attempt())
    if ctx.param("nodes"):
        line["node"] = {NODE_NAME}
    with (FOLDER / "notes").open("a") as file:
        file.write(json.dumps(line) + "\\n")


@sakia.function
def spread(ctx):
    """Sends each word GROUP:TEXT."""
    while ctx.param("after") and not (FOLDER / ctx.param("after")).exists():
        time.sleep(0.005)
    for word in ctx.input().text().split():
        group, text = word.split(":")
        ctx.send(ctx.param("to"), text, group=group)


@sakia.function
def step(ctx):
    text = ctx.input().text()
    note(ctx, "begin")
    time.sleep(0.005)
    while text.startswith("held") and not (FOLDER / text).exists():
        time.sleep(0.005)
    note(ctx, "end")
    if text == "broken" or (text == "flaky" and ctx.attempt() == 1):
        raise OSError("it fails")


@sakia.function
def add(ctx):
    totals, group = ctx.collection("totals"), ctx.input().group()
    total = 1 + (int(old.text()) if (old := totals.get(group)) is not None else 0)
    totals.put(group, str(total))
    ctx.reply(f"{{total}} ", key=f"{{total:05}}")


@sakia.function
def fetch(ctx):
    note(ctx, "fetch")
    if ctx.input().text() == "flaky" and ctx.attempt() < 3:
        raise OSError("it fails")
    if ctx.input().text() == "crash" and ctx.attempt() == 1:
        os._exit(1)


@sakia.function
def poll(ctx):
    note(ctx, "poll")
    (FOLDER / "polled").stat()


@sakia.function
def tick(ctx):
    assert ctx.input().text() == ctx.param("tick")
    ctx.collection("totals").put(ctx.invocation_id(), ctx.param("tick"))
    ctx.reply(ctx.param("tick"))
'''


class TimingCase(TestCase):
    def files(self, version="1", more="", consistency="eventual", rate="10/500ms"):
        values = {"version": version, "consistency": consistency, "rate": rate}
        manifest = more + MANIFEST.format(folder=self.folder, **values)
        return {"sakia.toml": manifest, "timing.py": CODE}

    def notes(self, what=None, group=None):
        file = self.folder / "notes"
        lines = map(json.loads, file.read_text().split("\n")[:-1] if file.exists() else [])
        return [n for n in lines if what in (None, n["what"]) and group in (None, n["group"])]

    def begun(self, group):
        return [note["text"] for note in self.notes("begin", group)]

    def await_begun(self, group, text, times=1):
        wait_until(lambda: self.begun(group).count(text) >= times, f"{text} has begun", 60)

    def assert_in_turn(self, group, texts):
        """Those ran in that order, and each ended before the next began."""
        found = [(note["what"], note["text"]) for note in self.notes(group=group)]
        self.assertEqual(found, [(what, text) for text in texts for what in ("begin", "end")])

    def assert_fetches(self, count, seconds_apart):
        """A busy machine delays single attempts, so it judges the whole run and the median gap."""
        starts = sorted(note["at"] for note in self.notes("fetch"))
        self.assertEqual(len(starts), count)
        gaps = [later - earlier for earlier, later in pairwise(starts)]
        self.assertGreater(mean(gaps), 0.85 * seconds_apart, gaps)
        self.assertGreater(median(gaps), 0.7 * seconds_apart, gaps)


def ticks_of(node):
    """The times of the ticks whose function has committed, in seconds and in order."""
    rows = node.request("GET", "/v1/apps/timing/collections/totals").expect(200).body
    values = (json.loads(row)["value"] for row in rows.splitlines())
    return sorted(datetime.fromisoformat(value).timestamp() for value in values)
