"""Sakia, an actor framework for serverless workflows. See docs/python.md."""

from typing import TYPE_CHECKING

from sakia._context import Collection, Context, function
from sakia._errors import Error, Fatal, RequestError, UsageError
from sakia._objects import Buffer, Object
from sakia._values import decode, encode, ordinal

if TYPE_CHECKING:
    from sakia._client import App, Client, Input, Request, Result, Workflow
else:
    # Every zygote imports this package, and few need HTTP and TLS.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'sakia' has no attribute {name!r}")
        from sakia import _client

        return getattr(_client, name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "App",
    "Buffer",
    "Client",
    "Collection",
    "Context",
    "Error",
    "Fatal",
    "Input",
    "Object",
    "Request",
    "RequestError",
    "Result",
    "UsageError",
    "Workflow",
    "decode",
    "encode",
    "function",
    "ordinal",
]
