"""Checks that the files which include Boost also compile with a newer release than Debian 12's.

`./dev.sh lint` unpacks its headers. Each folder's files are checked as one unit, for syntax only.
"""

import os
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sources import ROOT, find

HEADERS = ROOT / "build/tools/libboost1.81-dev/usr/include"
COMPILER = ["c++", "-std=c++20", "-fsyntax-only", "-I.", "-Iinclude", f"-isystem{HEADERS}"]
LIBPQ = "-isystem/usr/include/postgresql"
WARNINGS = ["-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers"]


def compiles(files: list[Path]) -> bool:
    unit = "".join(f'#include "{file}"\n' for file in files)
    command = [*COMPILER, LIBPQ, *WARNINGS, "-Wno-subobject-linkage", "-x", "c++", "-"]
    return subprocess.run(command, input=unit, text=True, cwd=ROOT).returncode == 0


def check() -> bool:
    if not (HEADERS / "boost/version.hpp").exists():
        print(f"{HEADERS} has no Boost; run ./dev.sh lint, which unpacks it")
        return False
    texts = {file: file.read_text() for file in find(".cpp", ".hpp")}
    users = {file for file, text in texts.items() if "#include <boost/" in text}
    # A header's templates are only checked in full where a source uses them.
    includes = [f'#include "{file.relative_to(ROOT)}"' for file in users]
    folders: dict[Path, list[Path]] = defaultdict(list)
    for file, text in texts.items():
        if file in users or (file.suffix == ".cpp" and any(line in text for line in includes)):
            folders[file.parent].append(file)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = list(pool.map(compiles, folders.values()))
    return all(verdicts)
