"""Which files a call's paths stand for, and their keys. core/input_files.cpp has the same rules."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from sakia._errors import UsageError


@dataclass
class InputFile:
    path: Path
    key: str


def walk(above: list[Path], prefix: str) -> Iterator[InputFile]:
    """`above` has the folders that lead here, and this one."""
    for path in above[-1].iterdir():
        if path.name.startswith("."):
            continue
        if path.is_file():
            yield InputFile(path, prefix + path.name)
        elif not path.is_dir():
            raise UsageError(
                f"cannot read {path}: it is a broken link, or neither a file nor a folder; "
                "move it out of the folder"
            )
        elif any(map(path.samefile, above)):
            raise UsageError(
                f"cannot read {path}: it links to a folder that it lies in; remove the link"
            )
        else:
            yield from walk([*above, path], f"{prefix}{path.name}/")


def files_of(path: Path) -> list[InputFile]:
    """That file, or those in and below that folder that are not hidden."""
    if not path.is_dir():
        return [InputFile(path, path.name)]
    if files := sorted(walk([path], ""), key=lambda file: os.fsencode(file.key)):
        return files
    raise UsageError(f"the folder {path} has no files, or only hidden ones")


def tell_apart(files: Iterable[InputFile]) -> None:
    """Where different paths share a key, gives theirs as many folders as tell them apart."""
    placed = [(file, Path(os.path.normpath(file.path.absolute())).parts[1:]) for file in files]
    while True:
        owners: dict[str, set[tuple[str, ...]]] = {}
        for file, parts in placed:
            owners.setdefault(file.key, set()).add(parts)
        if all(len(paths) == 1 for paths in owners.values()):
            return
        for file, parts in placed:
            if len(owners[file.key]) > 1:
                file.key = "/".join(parts[-(file.key.count("/") + 2) :])
