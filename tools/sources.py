"""The project's own files."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def find(*suffixes: str) -> list[Path]:
    """The files with those suffixes, outside hidden folders and those of builds and packages."""
    found: list[Path] = []
    for folder, folders, names in os.walk(ROOT):
        skipped = (".", "build", "node_modules") if Path(folder) == ROOT else (".",)
        folders[:] = [name for name in folders if not name.startswith(skipped)]
        found += [Path(folder, name) for name in names if name.endswith(suffixes)]
    return sorted(found)
