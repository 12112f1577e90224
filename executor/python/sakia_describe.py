"""Writes the graph that an app's Python sources have as its `workflow`. See sakia_start.py."""

import os
import sys
from pathlib import Path

import sakia
import sakia_host


def find_workflow(sources: list[str]) -> sakia.Workflow:
    for source in sources:
        sakia_host.load(os.fsencode(source))
    found = list(sakia_host.workflows.values())
    if len(found) == 1:
        return found[0][1]
    kinds = "sakia.Pipeline or sakia.Workflow"
    if not found:
        raise sakia.UsageError(f"no variable at its top level holds a {kinds}; add one")
    names = " and ".join(name for name, _ in found)
    raise sakia.UsageError(f"its top level has more than one {kinds}, as {names}; keep one")


def describe(description: str, sources: list[str]) -> None:
    del sys.argv[1:]
    sys.path.insert(0, str(sakia_host.FOLDER))
    status = 0
    try:
        Path(description).write_bytes(find_workflow(sources)._description(sakia_host.FOLDER))
    except sakia.Error as error:
        print(error, file=sys.stderr)
        status = 1
    sakia_host.flush()
    os._exit(status)  # The code's threads have nothing left to do.
