"""Runs the benchmarks in this folder, one at a time. `./dev.sh bench` builds them first."""

import argparse
import subprocess
import sys

from support import ROOT, Command


def benchmarks() -> dict[str, Command]:
    found: dict[str, Command] = {}
    for file in sorted((ROOT / "bench").iterdir()):
        if file.suffix == ".cpp":
            found[file.stem] = [ROOT / "build/bench" / file.stem]
        elif file.suffix == ".py" and file.stem not in ("run", "support"):
            # A script stands for a program of the same name, which it runs itself.
            found[file.stem] = [sys.executable, file]
    return found


def run(command: Command) -> tuple[bool, list[str]]:
    """Shows the output as it comes. Gives whether it succeeded, and its lines with a target."""
    judged = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            if line.endswith((": met\n", ": MISSED\n")):
                judged.append(line)
    return process.returncode == 0, judged


def main() -> int:
    known = benchmarks()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--peers", action="store_true", help="compare with Ray, Dask and Flink")
    given = parser.parse_args()
    names = given.names + (["peers", "requests", "task_graphs", "nexmark"] if given.peers else [])
    names = names or [name for name in known if name not in ("nexmark", "peers", "retention")]
    if unknown := set(names) - set(known):
        parser.error(f"no benchmark is named {min(unknown)}; there are: {', '.join(known)}")

    broken, judged = [], []
    for name in names:
        print(f"\n== {name}", flush=True)
        succeeded, lines = run(known[name])
        judged += lines
        if not succeeded:
            broken.append(name)

    missed = [line for line in judged if line.endswith("MISSED\n")]
    print(f"\n{len(judged) - len(missed)} of {len(judged)} targets met")
    print("".join(missed), end="")
    if broken:
        print(f"did not finish: {', '.join(broken)}")
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
