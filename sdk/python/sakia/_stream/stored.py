"""How a pipeline stores keys, and the objects that its functions pass on.

An object is the format's version, the fingerprint of its window, and a pickle of a list.
"""

import pickle
import struct
from enum import Enum
from typing import Any

from sakia import Context, Fatal, Object

HEAD = struct.Struct("<4sI")
FORMAT = b"pyp\x01"
PROTOCOL = 5


def key_text(key: object) -> str:
    """The same for equal keys, in any process. `hash` and `pickle` are not."""
    if isinstance(key, str):
        return "s" + str.__str__(key)
    if isinstance(key, bool) or key is None:
        return repr(key)
    if isinstance(key, int):
        return int.__repr__(key)
    if isinstance(key, bytes):
        return "b" + key.hex()
    if isinstance(key, tuple):
        return "(" + "".join(f"{len(text)}:{text}" for text in map(key_text, key))
    if isinstance(key, Enum):
        return f"e{type(key).__qualname__}.{key_text(key.value)}"
    raise TypeError(
        "a key is a str, bytes, an int, a bool, None, an Enum or a tuple of those, "
        f"and not {type(key).__name__}"
    )


def dump(value: object) -> bytes:
    return pickle.dumps(value, PROTOCOL)


def pack(items: list[Any], fingerprint: int = 0) -> bytes:
    return HEAD.pack(FORMAT, fingerprint) + dump(items)


def window_of(ctx: Context) -> tuple[int, int]:
    """The start and the end of the trigger's window that has started this invocation.

    Call it before unpickling an input. A child request has no parameters, so it keeps out the
    bytes of other apps.
    """
    start, end = ctx.param("window_start"), ctx.param("window_end")
    if start is None or end is None:
        raise Fatal("only its window may start this function; call the pipeline's input")
    return int(start), int(end)


def unpack(stored: Object, label: str, fingerprint: int = 0) -> list[Any]:
    data = bytes(stored.bytes())
    if not data.startswith(HEAD.pack(FORMAT, fingerprint)):
        raise Fatal(
            f"{label} got an object that other code stored, such as a version of the app with "
            "other windows or aggregates; drain the app before such a deploy, or give the window "
            "a new name with named()"
        )
    items: list[Any] = pickle.loads(memoryview(data)[HEAD.size :])
    return items
