"""Sakia, an actor framework for serverless workflows. See docs/python.md."""

from sakia._context import Context, function
from sakia._errors import Error, Fatal
from sakia._objects import Buffer, Object
from sakia._values import decode, encode, ordinal

__all__ = [
    "Buffer",
    "Context",
    "Error",
    "Fatal",
    "Object",
    "decode",
    "encode",
    "function",
    "ordinal",
]
