"""An app that is defined in Python, and becomes a manifest."""

import inspect
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from sakia._app_files import MANIFEST, Files, check_complete, files_in
from sakia._context import MARK, Context
from sakia._durations import Duration, duration_text
from sakia._errors import UsageError

Body = Callable[[Context], object]
PathLike = str | os.PathLike[str]
Sources = PathLike | Sequence[PathLike]


def toml(value: object) -> str:
    if isinstance(value, timedelta):
        value = duration_text(value)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if isinstance(value, Mapping):
        return "{ " + ", ".join(pairs(value)) + " }"
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return "[" + ", ".join(map(toml, value)) + "]"
    raise UsageError(f"a manifest has no form for a value of the type {type(value).__name__}")


def pairs(table: Mapping[str, object]) -> list[str]:
    return [
        f"{key if key.isascii() and key.isidentifier() else toml(key)} = {toml(value)}"
        for key, value in table.items()
        if value is not None
    ]


def listed(names: str | Iterable[str]) -> list[str] | None:
    return [names] if isinstance(names, str) else list(names) or None


def name_of(function: Body | str) -> str:
    return function if isinstance(function, str) else function.__name__


def file_of(body: Body) -> Path:
    module = inspect.getmodule(body)
    file = getattr(module, "__file__", None)
    is_offered = getattr(body, MARK, False) and getattr(module, name_of(body), None) is body
    if not (file and is_offered and Path(file).is_file()):
        raise UsageError(
            f"{name_of(body)} cannot be deployed; a function must be at the top level of a .py "
            "file, with @sakia.function"
        )
    return Path(file)


def refuse_while_loading() -> None:
    frame = inspect.currentframe() if "sakia_host" in sys.modules else None
    while frame:
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("sakia_host", "load"):
            raise UsageError(
                "a source deploys an app as it is imported, and so would without end; "
                'put that under `if __name__ == "__main__":`'
            )
        frame = frame.f_back


class Workflow:
    """The keys are those of docs/manifest.md, and the server checks them.

    With a `folder`, all of it is deployed, and relative paths count from there. Without one, only
    the sources are. The first function is the entry, unless `entry` names another.
    """

    __module__ = "sakia"

    def __init__(
        self,
        name: str,
        *,
        source: Sources = (),
        folder: PathLike | None = None,
        entry: Body | str | None = None,
        python: PathLike | None = None,
        env: Mapping[str, str] | None = None,
        flags: Sequence[str] = (),
        libraries: Sequence[str] = (),
        max_invocations: int | None = None,
        secrets: str | Iterable[str] = (),
        calls: str | Iterable[str] = (),
    ) -> None:
        self.name = name
        self._folder = None if folder is None else Path(folder).resolve()
        self._app: dict[str, Any] = {
            "name": name,
            "entry": entry and name_of(entry),
            "source": self._paths(source),
            "python": python and os.fspath(python),
            "env": env,
            "flags": listed(flags),
            "libraries": listed(libraries),
            "max_invocations": max_invocations,
            "secrets": listed(secrets),
            "calls": listed(calls),
        }
        self._functions: dict[str, dict[str, Any]] = {}
        self._bodies: dict[str, Body] = {}  # Of the functions that were given a `name`.
        self._buckets: dict[str, dict[str, Any]] = {}
        self._collections: dict[str, dict[str, Any]] = {}
        self._triggers: list[dict[str, Any]] = []
        self._schedules: list[dict[str, Any]] = []
        self._sources: list[dict[str, Any]] = []
        self._sinks: list[dict[str, Any]] = []

    def function(
        self,
        function: Body | str,
        *,
        name: str | None = None,
        sends: str | Iterable[str] = (),
        source: Sources = (),
        timeout: Duration | None = None,
        attempts: int | None = None,
        backoff: Duration | None = None,
        max_concurrency: int | None = None,
        concurrency: int | None = None,
        serial: str | None = None,
        rate: str | None = None,
        on_failure: str | None = None,
        side_effects: bool = False,
        reads: str | Iterable[str] = (),
        writes: str | Iterable[str] = (),
    ) -> None:
        """Adds a `@sakia.function`, whose file is then its source, or a function by its name.

        With a `name` it adds any callable, such as a lambda. Executors find that through the
        workflow, which must be in a variable at the top level of one of the app's sources.
        """
        if name is not None and isinstance(function, str):
            raise UsageError(f"the function {function!r} has a name already; leave out `name`")
        is_held = name is not None
        name = name or name_of(function)
        if name in self._functions:
            raise UsageError(f"the workflow has a function named {name!r} already")
        if is_held and callable(function):
            self._bodies[name] = function
        elif not (source or isinstance(function, str)):
            source = file_of(function)
        self._functions[name] = {
            "source": self._paths(source),
            "sends": listed(sends),
            "timeout": None if timeout is None else duration_text(timeout),
            "attempts": attempts,
            "backoff": None if backoff is None else duration_text(backoff),
            "max_concurrency": max_concurrency,
            "concurrency": concurrency,
            "serial": serial,
            "rate": rate,
            "on_failure": on_failure,
            "side_effects": side_effects or None,
            "reads": listed(reads),
            "writes": listed(writes),
        }

    def bucket(self, name: str, *, external: bool) -> None:
        """Gives a bucket its settings. Others exist by being named."""
        self._buckets[name] = {"external": external}

    def collection(self, name: str, *, consistency: str, ttl: Duration | None = None) -> None:
        """Adds state that outlives requests: "strong" or "eventual". Rows expire after `ttl`."""
        life = None if ttl is None else duration_text(ttl)
        self._collections[name] = {"consistency": consistency, "ttl": life}

    def trigger(self, bucket: str, kind: str, *, run: Body | str, **settings: object) -> None:
        """A duration among the `settings` is text or a `timedelta`."""
        self._triggers.append({"bucket": bucket, "kind": kind, "run": name_of(run), **settings})

    def source(self, kind: str, *, run: Body | str, **settings: object) -> None:
        """Has the server give a function the records of a file or a topic, many at a time."""
        self._sources.append({"kind": kind, "run": name_of(run), **settings})

    def sink(self, kind: str, *, bucket: str, **settings: object) -> None:
        """Has the server write a bucket's objects to a file or a topic."""
        self._sinks.append({"kind": kind, "bucket": bucket, **settings})

    def schedule(
        self,
        *,
        run: Body | str,
        cron: str | None = None,
        every: Duration | None = None,
        zone: str | None = None,
    ) -> None:
        """Has the server run a function by `cron`, or else `every` so often."""
        period = None if every is None else duration_text(every)
        self._schedules.append({"cron": cron, "every": period, "zone": zone, "run": name_of(run)})

    def __sakia_workflow__(self) -> "Workflow":
        """A source's graph is the variable at its top level that has this method."""
        return self

    def _paths(self, source: Sources) -> list[Path]:
        paths = [source] if isinstance(source, str | os.PathLike) else source
        whole = [(self._folder or Path.cwd()) / path for path in paths]
        return [path.parent.resolve() / path.name for path in whole]

    def _files(self) -> Files:
        sources = [s for table in (self._app, *self._functions.values()) for s in table["source"]]
        if not (sources and self._functions):
            raise UsageError(f"the workflow {self.name!r} needs a function and its source")
        folder = self._folder or Path(os.path.commonpath([source.parent for source in sources]))
        files: Files = {os.path.relpath(source, folder): source for source in sources}
        if self._folder:
            files = files_in(folder)
        named = [os.path.relpath(source, folder) for source in sources]
        check_complete({"source": named, "python": self._app["python"]}, folder, files)
        return files | {MANIFEST: self._manifest(folder).encode("utf-8", "surrogateescape")}

    def _description(self, folder: Path) -> bytes:
        """The graph, for the app in `folder` whose manifest has this workflow's code."""
        for key in ("source", "flags", "libraries", "python"):
            if self._app[key]:
                raise UsageError(f"the workflow sets `{key}`, which belongs in the manifest")
        if not self._functions:
            raise UsageError(f"the workflow {self.name!r} has no functions")
        return self._manifest(folder).encode("utf-8", "surrogateescape")

    def _manifest(self, folder: Path) -> str:
        def placed(table: dict[str, Any]) -> dict[str, Any]:
            return table | {"source": [os.path.relpath(s, folder) for s in table["source"]] or None}

        app = placed(self._app) | {"entry": self._app["entry"] or next(iter(self._functions))}
        functions = {name: placed(table) for name, table in self._functions.items()}

        lines = pairs(app)
        named = {"functions": functions, "buckets": self._buckets, "collections": self._collections}
        for kind, tables in named.items():
            for name, table in tables.items():
                lines += "", f"[{kind}.{toml(name)}]", *pairs(table)
        lists = {"triggers": self._triggers, "schedules": self._schedules}
        for kind, entries in (lists | {"sources": self._sources, "sinks": self._sinks}).items():
            for table in entries:
                lines += "", f"[[{kind}]]", *pairs(table)
        return "\n".join([*lines, ""])
