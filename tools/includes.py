"""Checks that each folder includes only what lies below it."""

import re
from pathlib import Path

from sources import ROOT, find

# What each folder's C++ may include, besides its own files and the public headers. A folder here
# is no part of its parent.
USES = {
    "include": "",
    "apps": "",
    "examples": "",
    "core": "",
    "triggers": "core",
    "buckets": "core",
    "net": "core",
    "placement": "core",
    "executor": "core buckets",
    "python": "executor",
    "javascript": "core buckets executor",
    "sandbox": "core executor",
    "actors": "core buckets executor",
    "library": "core triggers buckets executor actors",
    "client": "core buckets net library",
    "cluster": "core buckets net placement actors",
    "server": "core triggers buckets net placement executor sandbox actors cluster",
    "cli": "core triggers buckets placement executor library client",
    "cluster/up": "core net cluster server cli",
}
UNBOUND = ("tests", "bench")


def folder_of(path: Path) -> str:
    return next((str(each) for each in path.parents if str(each) in USES), path.parts[0])


def check() -> bool:
    faults = []
    below: set[str] = set()
    for folder, used in USES.items():
        if upward := set(used.split()) - below:
            faults.append(f"tools/includes.py: {folder} must come after {min(upward)}")
        below.add(folder)
    for file in find(".cpp", ".hpp", ".h"):
        path = file.relative_to(ROOT)
        if (folder := folder_of(path)) in UNBOUND:
            continue
        for name in re.findall(r'^\s*#\s*include "(.+/.+)"', file.read_text(), re.MULTILINE):
            if folder_of(Path(name)) not in (folder, *USES.get(folder, "").split()):
                faults.append(f"{path}: {folder}/ may not include {name}; see tools/includes.py")
    print(*faults, sep="\n", end="\n" if faults else "")
    return not faults
