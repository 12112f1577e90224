"""Runs clang-tidy on every C++ file, but not again on a unit that passed and has not changed.

A unit is all the sources of a target, as the sanitize preset merges them. They are pasted into one
file and not included from it, because some checks look at the main file only.
"""

import hashlib
import json
import os
import re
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
BUILD = ROOT / "build-sanitize"
# An #undef makes readability-duplicate-include forget the includes before it.
BOUNDARY = "#undef SAKIA_NEXT_SOURCE  // "
CLASH = re.compile(r"error: .*(redefinition|redeclar|ambiguous|cannot be overloaded)")


@dataclass(frozen=True)
class Unit:
    file: str
    directory: str
    arguments: list[str]


def pasted(entry: dict[str, str]) -> tuple[Unit, list[str]]:
    """The unit for one of CMake's commands, and the sources in it."""
    file, arguments = Path(entry["file"]), shlex.split(entry["command"])
    if file.parent.name != "Unity":
        return Unit(str(file), entry["directory"], arguments), [str(file)]
    sources = re.findall(r'#include "(.*)"', file.read_text())
    whole = file.with_suffix(".tidy.cpp")
    parts = (f"{BOUNDARY}{os.path.relpath(s, ROOT)}\n{Path(s).read_text()}\n" for s in sources)
    whole.write_text("".join(parts))
    arguments[arguments.index(str(file))] = str(whole)
    arguments += sorted({f"-iquote{Path(name).parent}" for name in sources})
    return Unit(str(whole), entry["directory"], arguments), sources


def units() -> list[Unit]:
    """CMake's, and one for each file that only `sakia run` compiles. The largest are first."""
    built = [pasted(entry) for entry in json.loads((BUILD / "compile_commands.json").read_text())]
    covered = {source for _, sources in built for source in sources}
    plain = ["/usr/bin/c++", "-std=c++20", "-Wall", "-Wextra", f"-I{ROOT / 'include'}", "-c"]
    others = (file for file in map(str, find(".cpp")) if file not in covered)
    found = [unit for unit, _ in built] + [Unit(file, str(ROOT), [*plain, file]) for file in others]
    return sorted(found, key=lambda unit: -Path(unit.file).stat().st_size)


def explained(findings: str, unit: Unit) -> str:
    """With places in the sources instead of the pasted file, and advice on a clash of names."""
    lines = Path(unit.file).read_text().split("\n")
    starts = [number for number, line in enumerate(lines, 1) if line.startswith(BOUNDARY)]
    if not starts:
        return findings

    def place(match: re.Match[str]) -> str:
        start = max(number for number in starts if number <= int(match[1]))
        return f"{lines[start - 1].removeprefix(BOUNDARY)}:{int(match[1]) - start}"

    findings = re.sub(rf"{re.escape(unit.file)}:(\d+)", place, findings)
    if CLASH.search(findings):
        findings += (
            "The sources of a target are compiled as one, so a name in an anonymous namespace must "
            "be unique in its folder. If two files define it, share one definition or rename one.\n"
        )
    return findings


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
            print(explained(done.stdout or done.stderr, unit), end="", flush=True)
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
