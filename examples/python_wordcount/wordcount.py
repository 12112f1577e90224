"""Deploys a word count in Python to a running `sakia serve`, and counts the files that are named.

python3 wordcount.py book.txt
"""

import re
import sys
import zlib
from collections import Counter
from pathlib import Path

import sakia

CHUNK_SIZE = 1 << 20
PARTITIONS = 4
WORD = re.compile(rb"[A-Za-z]+")


@sakia.function
def split(ctx: sakia.Context) -> None:
    for text in (text for file in ctx.inputs() for text in ctx.read_text(file)):
        start = 0
        while start < text.size():
            end = min(start + CHUNK_SIZE, text.size())
            if rest_of_word := WORD.match(text.bytes(), end):
                end = rest_of_word.end()
            ctx.send("chunks", text.slice(start, end - start))
            start = end


@sakia.function
def count(ctx: sakia.Context) -> None:
    partitions: dict[int, list[bytes]] = {}
    for word, times in Counter(WORD.findall(bytes(ctx.input().bytes()).lower())).items():
        partitions.setdefault(zlib.crc32(word) % PARTITIONS, []).append(b"%s %d" % (word, times))
    for number, lines in partitions.items():
        ctx.send("counts", b"\n".join(lines), group=str(number))


@sakia.function
def merge(ctx: sakia.Context) -> None:
    totals: Counter[str] = Counter()
    for counts in ctx.inputs():
        for word, times in map(str.split, counts.text().splitlines()):
            totals[word] += int(times)
    for word, total in totals.items():
        ctx.reply(f"{word}\t{total}\n", key=word)


def main() -> None:
    flow = sakia.Workflow("python-wordcount")
    flow.function(split, sends=["chunks"])
    flow.function(count, sends=["counts"], timeout="1m")
    flow.function(merge)
    flow.trigger("chunks", "immediate", run=count)
    flow.trigger("counts", "dynamic_group", run=merge)

    app = sakia.Client().deploy(flow)
    result = app.call(*map(Path, sys.argv[1:]))
    result.write_to(sys.stdout.buffer)


if __name__ == "__main__":  # The server imports this file too.
    main()
