"""Views of each page in each minute, and each user's visits, from a log of clicks.

sakia run examples/python_pipeline --input examples/python_pipeline/clicks.jsonl
"""

import json
from typing import NamedTuple

import sakia


class Click(NamedTuple):
    time: int  # Milliseconds since 1970.
    user: str
    page: str


def parse(line: str) -> Click:
    fields = json.loads(line)
    return Click(fields["time"], fields["user"], fields["page"])


job = sakia.Pipeline("visits")
clicks = job.lines().map(parse).event_time(lambda click: click.time, lateness="5s")

views = clicks.key_by(lambda click: click.page).tumbling("1m").aggregate(sakia.Count)
views.map(lambda w: json.dumps({"page": w.key, "minute": w.start, "views": w.value})).reply()

visits = clicks.key_by(lambda click: click.user).session("30s").aggregate(sakia.Count)
visits.map(lambda w: json.dumps({"user": w.key, "began": w.start, "clicks": w.value})).reply()
