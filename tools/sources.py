"""The project's own files."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def find(*suffixes: str) -> list[Path]:
    """The files with those suffixes, outside hidden folders and build folders."""
    found: list[Path] = []
    for folder, folders, names in os.walk(ROOT):
        skipped = (".", "build") if Path(folder) == ROOT else (".",)
        folders[:] = [name for name in folders if not name.startswith(skipped)]
        found += [Path(folder, name) for name in names if name.endswith(suffixes)]
    return sorted(found)
