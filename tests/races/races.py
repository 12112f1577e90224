"""Runs the tests of shards under ThreadSanitizer: ./dev.sh races [TEST...].

It fails if a test does, or if any process writes a report. A TEST is a name for `unittest`.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PLAIN, CHECKED = ROOT / "build", ROOT / "build-races"
REPORTS = CHECKED / "reports"
SERVER = "lib/sakia/sakia-server"
TEST_FOLDERS = ("support", "races", "server", "server/cluster")


def install():
    """A plain build with only the server checked, since Python cannot load checked code."""
    prefix = CHECKED / "installed"
    shutil.rmtree(prefix, ignore_errors=True)
    shutil.copytree(PLAIN / "lib", prefix / "lib", symlinks=True)
    (prefix / "include").symlink_to(ROOT / "include")
    (prefix / "bin").mkdir()
    shutil.copy(PLAIN / "bin/sakia", prefix / "bin")
    shutil.copy(CHECKED / SERVER, prefix / SERVER)
    return prefix


def main():
    shutil.rmtree(REPORTS, ignore_errors=True)
    REPORTS.mkdir()
    variables = os.environ | {
        "TSAN_OPTIONS": f"log_path={REPORTS}/report second_deadlock_stack=1",
        "SAKIA_BIN": str(install() / "bin/sakia"),
        "PYTHONPATH": os.pathsep.join(str(ROOT / "tests" / name) for name in TEST_FOLDERS),
    }
    commands = [
        [sys.executable, "-B", "-m", "unittest", *(sys.argv[1:] or ("all_at_once", "test_shards"))]
    ]
    if len(sys.argv) == 1:
        commands.append([CHECKED / "bin/actors_test", "--gtest_filter=*Shards.*"])
    # Clang 14's runtime cannot start where the kernel randomises addresses widely.
    failures = [
        subprocess.run(["setarch", "-R", *one], env=variables).returncode for one in commands
    ]
    reports = sorted(REPORTS.iterdir())
    for report in reports:
        print(report.read_text(errors="replace"))
    print(f"{len(reports)} processes have written reports into {REPORTS}")
    return 1 if reports or any(failures) else 0


if __name__ == "__main__":
    sys.exit(main())
