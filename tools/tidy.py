"""Runs clang-tidy on every C++ file, but not again on one that passed and has not changed."""

import hashlib
import json
import os
import shlex
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sources import ROOT, find

CLANG_TIDY = "clang-tidy-14"
# One empty file for each unit that passed, named by its fingerprint.
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sakia-dev/tidy"
KEPT_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Unit:
    file: str
    directory: str
    arguments: list[str]


def units() -> list[Unit]:
    """CMake's commands, and for the files that `sakia run` compiles, one like its own."""
    database = json.loads((ROOT / "build/compile_commands.json").read_text())
    built = {
        entry["file"]: Unit(entry["file"], entry["directory"], shlex.split(entry["command"]))
        for entry in database
    }
    plain = ["/usr/bin/c++", "-std=c++20", "-Wall", "-Wextra", f"-I{ROOT / 'include'}", "-c"]
    files = map(str, find(".cpp"))
    return [built.get(file) or Unit(file, str(ROOT), [*plain, file]) for file in files]


def included_files(database: Path) -> dict[str, list[str]]:
    """All that each unit reads. A unit that does not preprocess is left out."""
    scan = subprocess.run(
        ["clang-scan-deps-14", f"--compilation-database={database}", "--format=experimental-full"],
        capture_output=True,
    )
    return {
        unit["input-file"]: sorted({os.path.normpath(file) for file in unit["file-deps"]})
        for unit in json.loads(scan.stdout)["translation-units"]
    }


@cache
def content_hash(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


def fingerprint(unit: Unit, files: list[str], version: str) -> str:
    """Of all that decides the verdict. It is the same in any checkout."""
    contents = sorted(map(content_hash, [str(ROOT / ".clang-tidy"), *files]))
    text = "\0".join([version, *unit.arguments, *contents]).replace(str(ROOT), "")
    return hashlib.sha256(text.encode()).hexdigest()


def passes(unit: Unit, database: Path, stamp: Path | None) -> bool:
    if not (stamp and stamp.exists()):
        # GCC's warning options are not all known to clang.
        options = ["--quiet", "--extra-arg=-Wno-unknown-warning-option", f"-p={database.parent}"]
        done = subprocess.run([CLANG_TIDY, *options, unit.file], capture_output=True, text=True)
        if done.returncode != 0:
            print(done.stdout or done.stderr, end="", flush=True)
            return False
    if stamp:
        stamp.touch()
    return True


def forget_unused_stamps() -> None:
    for stamp in PASSED.iterdir():
        if stamp.stat().st_mtime < time.time() - KEPT_SECONDS:
            stamp.unlink(missing_ok=True)


def check() -> bool:
    PASSED.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([CLANG_TIDY, "--version"], text=True).splitlines()[0]
    everything = units()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        database = Path(scratch, "compile_commands.json")
        database.write_text(json.dumps([vars(unit) for unit in everything]))
        includes = included_files(database)

        def verdict(unit: Unit) -> bool:
            files = includes.get(unit.file)
            stamp = PASSED / fingerprint(unit, files, version) if files else None
            return passes(unit, database, stamp)

        verdicts = list(pool.map(verdict, everything))
    forget_unused_stamps()

    seen = {file for files in includes.values() for file in files}
    unseen = [header for header in find(".hpp", ".h") if str(header) not in seen]
    for header in unseen:
        print(f"{header}: no source file includes it, so nothing checks it")
    return all(verdicts) and not unseen
