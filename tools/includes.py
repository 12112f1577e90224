"""Checks that each folder includes only those before it, and that no includes form a circle."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from sources import ROOT, find

# A folder's C++ may include its own files, the public headers, and the folders before it.
LAYERS = (
    "core",
    "triggers",
    "connectors",
    "placement",
    "net",
    "buckets",
    "executor",
    "actors",
    "server",
    "sdk",
    "cli",
)
PUBLIC = ("include", "apps", "examples")  # These include no folder of the product.


def includes() -> Iterator[tuple[Path, Path]]:
    """Each file outside tests and benchmarks, with each of the product that it includes."""
    for file in find(".cpp", ".hpp", ".h"):
        path = file.relative_to(ROOT)
        if path.parts[0] in LAYERS + PUBLIC:
            for name in re.findall(r'^\s*#\s*include "(.+/.+)"', file.read_text(), re.MULTILINE):
                yield path, Path(name)


def layer_faults() -> Iterator[str]:
    for path, included in includes():
        folder, used = path.parts[0], included.parts[0]
        if folder in PUBLIC or used not in LAYERS[: LAYERS.index(folder) + 1]:
            yield f"{path}: {folder}/ may not include {included}; see tools/includes.py"


def circle_faults() -> Iterator[str]:
    """A header and its source count as one module."""
    modules: TopologicalSorter[Path] = TopologicalSorter()
    for path, included in includes():
        if (module := path.with_suffix("")) != (used := included.with_suffix("")):
            modules.add(module, used)
    try:
        modules.prepare()
    except CycleError as error:
        yield "a circle of includes: " + " -> ".join(map(str, reversed(error.args[1])))


def check() -> bool:
    faults = [*layer_faults(), *circle_faults()]
    print(*faults, sep="\n", end="\n" if faults else "")
    return not faults
