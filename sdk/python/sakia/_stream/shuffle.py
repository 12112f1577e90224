"""Gathers an invocation's events into the few objects that it sends to a window."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from sakia._stream.graph import Port, Step, WindowStep
from sakia._stream.stage import Push, Stage
from sakia._stream.stored import dump, pack, unpack

Event = tuple[int, bool, bytes]  # Its time, whether it is a join's right one, and its pickle.
Keyed = tuple[str, Any, Any]  # A key's text, the key, and an event.

PIECES_IN_OBJECT = 10_000
MOST_PIECES = 1 << 16
MOST_BYTES = 32 << 20


@dataclass(slots=True)
class Piece:
    """Part of one key's state in a window."""

    text: str  # Of the key.
    key: Any
    first: int  # The times of its earliest and its latest event.
    last: int
    aggregate: Any  # None in a join.
    events: list[Event]  # Those of a join, or of an aggregate with `late_events`.

    def fields(self) -> tuple[Any, ...]:
        return self.text, self.key, self.first, self.last, self.aggregate, self.events


def send_pieces(
    stage: Stage, step: WindowStep, bucket: str, pieces: list[Piece], group: str, time: int | None
) -> None:
    def can_be_stored(piece: Piece) -> bool:
        try:
            dump(piece.fields())
        except Exception as error:
            stage.record = f"the key {piece.key!r} from {piece.first} to {piece.last}"
            stage.reject(step, error)
            return False
        return True

    for start in range(0, len(pieces), PIECES_IN_OBJECT):
        some = pieces[start : start + PIECES_IN_OBJECT]
        try:
            data = pack([piece.fields() for piece in some], step.fingerprint)
        except Exception:
            data = pack(
                [piece.fields() for piece in some if can_be_stored(piece)], step.fingerprint
            )
        stage.ctx.send(bucket, data, group=group, event_time=time)


def pieces_in(stage: Stage, step: WindowStep) -> Iterator[Piece]:
    for stored in stage.ctx.inputs():
        for fields in unpack(stored, step.label, step.fingerprint):
            yield Piece(*fields)


class Shuffle:
    """Keeps a piece for each key in each cell of time. A cell is a pane, or for sessions a part of
    one that is no longer than the gap. It sends objects for each pane and group, in order of time,
    so that none makes another late."""

    def __init__(self, stage: Stage, step: WindowStep) -> None:
        self.stage = stage
        self.step = step
        self.window = step.window
        self.keeps_events = step.gives("late_left")
        # A window's results are all in one pane, so they can leave before they fill the memory.
        self.may_flush = stage.window_time is not None or step.window.by_arrival
        self.pieces: dict[tuple[str, int], Piece] = {}
        self.event_bytes = 0
        stage.finishers.append(self.finish)

    def cell_at(self, time: int) -> int:
        within = time % self.window.pane
        return time - (within % self.window.gap if self.window.gap else within)

    def take(self, is_right: bool, keyed: Keyed, time: int) -> None:
        text, key, event = keyed
        if self.window.by_arrival:
            time = 0
        if self.may_flush and (len(self.pieces) >= MOST_PIECES or self.event_bytes >= MOST_BYTES):
            self.flush()
        place = text, self.cell_at(time)
        piece = self.pieces.get(place) or Piece(text, key, time, time, None, [])
        code = self.step.code
        try:
            stored = dump(event) if self.keeps_events or not code else None
            if code:
                if piece.aggregate is None:
                    piece.aggregate = code[0]()
                piece.aggregate.add(code[1](event))
        except Exception as error:
            self.stage.reject(self.step, error)
            return
        self.pieces[place] = piece
        if time > piece.last:
            piece.last = time
        elif time < piece.first:
            piece.first = time
        if stored is not None:
            piece.events.append((time, is_right, stored))
            self.event_bytes += len(stored)

    def flush(self) -> None:
        window, stage = self.window, self.stage
        sorted_out: defaultdict[tuple[int, int], list[Piece]] = defaultdict(list)
        for piece in self.pieces.values():
            group = zlib.crc32(piece.text.encode("utf-8", "surrogatepass")) % window.groups
            sorted_out[piece.first // window.pane, group].append(piece)
        for (_, group), pieces in sorted(sorted_out.items()):
            time = stage.window_time
            if window.by_arrival:
                time = None
            elif time is None:
                time = max(piece.last for piece in pieces)
            send_pieces(stage, self.step, self.step.first_bucket, pieces, str(group), time)
        self.pieces.clear()
        self.event_bytes = 0

    def finish(self) -> None:
        sent = max((piece.last for piece in self.pieces.values()), default=None)
        self.flush()
        # Events that a filter has dropped move the watermark too.
        latest = self.stage.latest
        seen = max((latest[c] for c in self.step.timing.clocks if c in latest), default=None)
        if seen is not None and (sent is None or seen > sent):
            self.stage.ctx.advance(self.step.first_bucket, seen)


def start_shuffle(stage: Stage, step: Step) -> Mapping[Port, Push]:
    assert isinstance(step, WindowStep)
    shuffle = Shuffle(stage, step)
    return {"left": partial(shuffle.take, False), "right": partial(shuffle.take, True)}
