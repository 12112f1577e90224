"""Where a pipeline's events come from."""

import itertools
import re
from collections.abc import Iterable, Iterator

from sakia import Context, Fatal, Object, ordinal
from sakia._stream.graph import Step
from sakia._stream.results import Rejected
from sakia._stream.stage import Stage
from sakia._stream.stored import unpack, window_of

# More text than this is divided among executors. It is more than a source gives at once.
CHUNK_SIZE = 2 << 20
LINE_END = re.compile(rb"\r\n?|\n")
MOST_SHOWN = 10


def chunks_bucket(step: Step) -> str:
    return f"{step.name}_read"


def push_lines(stage: Stage, step: Step, texts: Iterable[Object]) -> None:
    out = stage.outlet(step)
    for text in texts:
        # `splitlines` would also split at characters that a JSON string may hold.
        for whole in text.text().replace("\r", "\n").split("\n"):
            line = whole.removeprefix("\ufeff")  # Files may have been joined.
            if line.strip(" \t"):
                stage.record = line
                out(line, None)


def chunks_of(texts: list[Object]) -> Iterator[Object | bytes]:
    """Cuts large texts between lines, with no copy, and puts small ones together."""
    small = bytearray()
    for text in texts:
        is_small = len(texts) > 1 and text.size() < CHUNK_SIZE // 8
        if is_small:
            small += text.bytes()
            small += b"\n"
        if small and (not is_small or len(small) >= CHUNK_SIZE):
            yield bytes(small)
            small.clear()
        start = text.size() if is_small else 0
        while start < text.size():
            found = LINE_END.search(text.bytes(), start + CHUNK_SIZE)
            end = found.end() if found else text.size()
            yield text.slice(start, end - start)
            start = end
    if small:
        yield bytes(small)


def texts_of(ctx: Context) -> list[Object]:
    return [text for each in ctx.inputs() for text in ctx.read_text(each)]


def send_chunks(stage: Stage, step: Step, texts: list[Object]) -> None:
    for number, chunk in enumerate(chunks_of(texts)):
        stage.ctx.send(chunks_bucket(step), chunk, key=ordinal(number))


def divide(stage: Stage, step: Step) -> None:
    send_chunks(stage, step, texts_of(stage.ctx))


def take_lines(stage: Stage, step: Step) -> None:
    texts = texts_of(stage.ctx)
    is_large = sum(text.size() for text in texts) > CHUNK_SIZE
    (send_chunks if is_large else push_lines)(stage, step, texts)


def take_chunk(stage: Stage, step: Step) -> None:
    stage.key = stage.ctx.input().key()
    push_lines(stage, step, stage.ctx.inputs())


def take_messages(stage: Stage, step: Step) -> None:
    out = stage.outlet(step)
    for message in stage.ctx.inputs():
        stage.record = message
        out(message, None)


def rejected_in(ctx: Context) -> Iterator[Rejected]:
    window_of(ctx)
    for stored in ctx.inputs():
        yield from itertools.starmap(Rejected, unpack(stored, "the function for rejected records"))


def take_rejected(stage: Stage, step: Step) -> None:
    out = stage.outlet(step)
    for rejected in rejected_in(stage.ctx):
        stage.record = rejected.record
        out(rejected, None)


def excerpt(text: str) -> str:
    """Its start, on one line."""
    shown = re.sub("[\0-\x1f\x7f\ud800-\udfff]", "?", text[:500])
    return shown + "..." if len(text) > len(shown) else shown


def report_rejected(ctx: Context) -> None:
    """The function for rejected records that no step takes. It has a request of its own to fail."""
    lines, count = [], 0
    for count, (record, step, cause) in enumerate(rejected_in(ctx), 1):
        if count <= MOST_SHOWN:
            lines.append(f"\n  {step}: {excerpt(cause)}: {excerpt(record)}")
    raise Fatal(
        f"the pipeline rejected {count} record{'' if count == 1 else 's'} and went on; "
        "take rejected() to handle them:" + "".join(lines) + ("\n  ..." * (count > MOST_SHOWN))
    )
