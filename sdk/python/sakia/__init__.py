"""Sakia, an actor framework for serverless workflows. See docs/python.md."""

from typing import TYPE_CHECKING

from sakia._context import Collection, Context, function
from sakia._errors import Error, Fatal, RequestError, UsageError
from sakia._objects import Buffer, Object
from sakia._values import decode, encode, ordinal

if TYPE_CHECKING:
    from sakia._client import App, Client, Input, Request, Result
    from sakia._stream.aggregates import Aggregate, Count, Max, Mean, Min, Sum
    from sakia._stream.pipeline import Pipeline
    from sakia._stream.results import Joined, Rejected, Windowed
    from sakia._stream.streams import KeyedStream, Stream
    from sakia._workflow import Workflow
else:
    # Every zygote imports this package, and few need pipelines, or HTTP and TLS.
    _LAZY_MODULES = {
        "_client": ("App", "Client", "Input", "Request", "Result"),
        "_stream.aggregates": ("Aggregate", "Count", "Max", "Mean", "Min", "Sum"),
        "_stream.pipeline": ("Pipeline",),
        "_stream.results": ("Joined", "Rejected", "Windowed"),
        "_stream.streams": ("KeyedStream", "Stream"),
        "_workflow": ("Workflow",),
    }

    def __getattr__(name: str) -> object:
        import importlib

        for module, names in _LAZY_MODULES.items():
            if name in names:
                found = globals()[name] = getattr(importlib.import_module(f"sakia.{module}"), name)
                return found
        raise AttributeError(f"module 'sakia' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Aggregate",
    "App",
    "Buffer",
    "Client",
    "Collection",
    "Context",
    "Count",
    "Error",
    "Fatal",
    "Input",
    "Joined",
    "KeyedStream",
    "Max",
    "Mean",
    "Min",
    "Object",
    "Pipeline",
    "Rejected",
    "Request",
    "RequestError",
    "Result",
    "Stream",
    "Sum",
    "UsageError",
    "Windowed",
    "Workflow",
    "decode",
    "encode",
    "function",
    "ordinal",
]
