"""Word count of Debian's dict-gcide (40 MB), whole command: beside `tr | sort | uniq -c`, and as
100,000 files beside one."""

import gzip
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from support import ROOT, SAKIA, Command, median_of, report, seconds

DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")
PIPELINE = "export LC_ALL=C; tr -cs A-Za-z '\\n' <\"$0\" | tr A-Z a-z | sort | uniq -c"
RUNS = 5
FILES = 100_000


def as_our_lines(counted: bytes) -> bytes:
    rows = (line.split() for line in counted.splitlines())
    # `uniq` also counts the empty line that `tr` makes of what precedes the first word.
    return b"".join(b"%s\t%s\n" % (row[1], row[0]) for row in rows if len(row) == 2)


def deal_lines(text: bytes, folder: Path) -> None:
    """Writes the text as FILES files of whole lines, in folders of a thousand."""
    lines = text.splitlines(keepends=True)
    for number in range(FILES):
        file = folder / f"{number // 1000:02}" / f"{number % 1000:03}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        start, end = (len(lines) * at // FILES for at in (number, number + 1))
        file.write_bytes(b"".join(lines[start:end]))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        text, ours, theirs = (Path(scratch, name) for name in ("gcide.txt", "ours", "theirs"))
        text.write_bytes(gzip.decompress(DICTIONARY.read_bytes()))
        app = ROOT / "apps/wordcount"
        subprocess.run([SAKIA, "check", app], check=True, stdout=subprocess.DEVNULL)

        command: Command = [SAKIA, "run", app, "--input", text]
        our_time = median_of(RUNS, lambda: seconds(command, ours))
        their_time = median_of(RUNS, lambda: seconds(["sh", "-c", PIPELINE, text], theirs))
        if ours.read_bytes() != as_our_lines(theirs.read_bytes()):
            sys.exit("the counts differ")

        folder = Path(scratch, "small")
        deal_lines(text.read_bytes(), folder)
        os.sync()
        small_command: Command = [SAKIA, "run", app, "--input", folder]
        small_time = median_of(RUNS, lambda: seconds(small_command, theirs))
        if ours.read_bytes() != theirs.read_bytes():
            sys.exit("the counts of the small files differ")
        reading: Command = ["find", folder, "-type", "f", "-exec", "cat", "{}", "+"]
        reading_time = median_of(RUNS, lambda: seconds(reading))

    report("word count of 40 MB", our_time, "s")
    report("tr | sort | uniq -c, same counts", their_time, "s")
    report("word count: speed-up", their_time / our_time, "times", at_least=5)
    report("word count of the same in 100,000 files", small_time, "s")
    report("find | cat of those files, with no counting", reading_time, "s")
    report("word count: 100,000 files against one", small_time / our_time, "times", at_most=2)


if __name__ == "__main__":
    main()
