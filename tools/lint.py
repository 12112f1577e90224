"""Runs all the linters, or those named. `./dev.sh lint` installs them first."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import doc_examples
import includes
import newer_boost
import tidy
import type_names
from sources import ROOT, find


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT).returncode == 0


def check_format() -> bool:
    return succeeds("clang-format-14", "--dry-run", "--Werror", *find(".cpp", ".hpp", ".h"))


def check_python() -> bool:
    # A folder at a time, since each is a set of scripts that import their neighbours.
    typed = {file.parent for file in find(".py") if not file.is_relative_to(ROOT / "tests")}
    verdicts = [
        succeeds("ruff", "check", "--quiet"),
        succeeds("ruff", "format", "--quiet", "--diff", *find(".py")),
        *(succeeds("mypy", "--no-error-summary", *folder.glob("*.py")) for folder in typed),
    ]
    return all(verdicts)


def check_javascript() -> bool:
    tools = ROOT / "node_modules/.bin"
    verdicts = [
        succeeds(tools / "eslint", "--max-warnings=0", *find(".js")),
        succeeds(tools / "prettier", "--log-level=warn", "--check", *find(".js")),
        *(
            succeeds(tools / "tsc", "--checkJs", "-p", folder)
            for folder in (".", "executor/javascript")
        ),
    ]
    return all(verdicts)


def check_shell() -> bool:
    return succeeds("shellcheck", ".ci/run", *find(".sh"), *(ROOT / "tools/cmake/debian").iterdir())


CHECKS: dict[str, Callable[[], bool]] = {
    "format": check_format,
    "python": check_python,
    "javascript": check_javascript,
    "shell": check_shell,
    "includes": includes.check,
    "names": type_names.check,
    "boost": newer_boost.check,
    "docs": doc_examples.check,
    "tidy": tidy.check,
}


def main(names: list[str]) -> int:
    if unknown := set(names) - set(CHECKS):
        print(f"no check is named {min(unknown)}; there are: {', '.join(CHECKS)}", file=sys.stderr)
        return 2
    status = 0
    for name in names or CHECKS:
        started = time.monotonic()
        clean = CHECKS[name]()
        seconds = time.monotonic() - started
        print(f"lint {name}: {'clean' if clean else 'FAILED'} ({seconds:.0f} s)", flush=True)
        status |= not clean
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
