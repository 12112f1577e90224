"""Imports an app's sources in its zygote, and runs their functions. module.cpp calls it."""

import contextlib
import faulthandler
import functools
import gc
import importlib.util
import inspect
import io
import mmap
import os
import stat
import sys
import traceback
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from pathlib import Path
from types import CoroutineType, ModuleType
from typing import TYPE_CHECKING, Any

import sakia
import sakia_native
from sakia._context import MARK
from sakia._native import Attempt
from sakia_random import RandomWatch

if TYPE_CHECKING:
    from sakia_loop import EventLoop

Body = Callable[[sakia.Context], object]

FOLDER = Path.cwd()
# Frames of these files are left out of tracebacks.
PLUMBING = (f"{Path(__file__).parent}/", "<frozen importlib.", importlib.__file__)

has_warned: mmap.mmap | bytearray = bytearray(1)
random_watch = RandomWatch()
open_files: list[io.IOBase] = []  # Those that imports have opened for writing.
modules: dict[Path, ModuleType] = {}
# What those have at their top level: each workflow, and its variable, by its ID.
workflows: dict[int, tuple[str, "sakia.Workflow"]] = {}
logs_output = False  # module.cpp sets it.
# The ticket of the attempt that a task or a thread belongs to, if that may run beside others.
printer: ContextVar[int] = ContextVar("sakia_printer", default=0)
printers: set[int] = set()  # Those that have not ended.


def describe(error: BaseException) -> str:
    """The gist comes first, since a long cause is cut."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(PLUMBING)]
    gist = str(error) if isinstance(error, sakia.Fatal) else ""
    if not gist:
        lines = report.format_exception_only()
        gist = next(line for line in lines if not line.startswith(" ")).strip()
    whole = "".join(report.format()).rstrip()
    return f"{gist}\n{whole}" if report.stack or isinstance(error, SyntaxError) else gist


def importable_name(file: Path) -> str | None:
    """The name under which `import` finds that very file, so that it runs only once."""
    base = FOLDER if file.is_relative_to(FOLDER) else file.parent
    if not (file.parent / "__init__.py").exists():
        base = file.parent
    if str(base) not in sys.path:
        sys.path.insert(1, str(base))
    name = ".".join(file.relative_to(base).with_suffix("").parts).removesuffix(".__init__")
    if "." in file.stem:
        return None
    try:
        spec = importlib.util.find_spec(name)
    except (ModuleNotFoundError, ValueError):
        return None
    return name if spec and spec.origin == str(file) else None


def import_file(file: Path) -> ModuleType:
    if name := importable_name(file):
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(f"sakia_source_{len(modules)}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def is_function(module: ModuleType, name: str, value: object) -> bool:
    """One that is only imported here belongs to the source that defines it."""
    with contextlib.suppress(Exception):  # A global may be a proxy that refuses to be looked at.
        if callable(value) and vars(value).get(MARK) is True:
            home = sys.modules.get(value.__module__)
            return home is module or getattr(home, name, None) is not value
    return False


def claim_workflows(members: list[tuple[str, object]]) -> dict[str, Body]:
    """Notes the workflows that no earlier source has. Gives the functions that only they hold."""
    bodies: dict[str, Body] = {}
    for name, value in members:
        # By its type, since a global may be a proxy that refuses to be looked at.
        convert = getattr(type(value), "__sakia_workflow__", None)
        if convert and id(workflow := convert(value)) not in workflows:
            workflows[id(workflow)] = name, workflow
            bodies |= workflow._bodies
    return bodies


def find_written_files() -> list[io.IOBase]:
    found: list[io.IOBase] = []
    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                if each.writable() and stat.S_ISREG(os.fstat(each.fileno()).st_mode):
                    found.append(each)
    return found


def flush_files() -> None:
    """An executor is killed and closes nothing, so what stayed in a buffer would be lost."""
    for file in open_files:
        with contextlib.suppress(ValueError):  # It has been closed.
            file.flush()


def flush() -> None:
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except (OSError, ValueError, AttributeError):
        pass  # The log is closed or replaced, which must not fail the function.


def load(path: bytes) -> dict[str, Body]:
    file = Path(os.path.normpath(os.fsdecode(path)))
    try:
        if file not in modules:
            modules[file] = import_file(file)
        module = modules[file]
        members = list(vars(module).items())
        bodies = claim_workflows(members)
    except BaseException as error:
        if sakia_native.is_forked_child():
            raise
        raise sakia.Error(
            f"cannot import {file} with {sys.executable}: {describe(error)}"
        ) from None
    finally:
        flush()
    return {name: value for name, value in members if is_function(module, name, value)} | bodies


def is_async(body: Body) -> bool:
    if not inspect.iscoroutinefunction(body):
        return False
    importlib.import_module("sakia_loop")  # Before the forks, which then share asyncio.
    return True


def finish_loading(will_fork: int) -> bytes:
    """Why executors cannot be forks of this process, or nothing."""
    random_watch.stop()
    obstacle = random_watch.find_obstacle() if will_fork else ""
    if not will_fork:
        open_files.extend(find_written_files())
        flush_files()
    # Collections in executors then neither visit these objects nor copy their pages.
    gc.freeze()
    return obstacle.encode(errors="backslashreplace")


def start_fork() -> None:
    """Makes a fork of the zygote like a process that has done the imports itself."""
    random_watch.renew_generators()


def share_warning() -> None:
    """Has one warning do for all forks. Sooner, it would pass for memory that an import shares."""
    global has_warned
    if isinstance(has_warned, bytearray):
        has_warned = mmap.mmap(-1, 1)


@functools.cache
def event_loop() -> "EventLoop":
    import sakia_loop

    return sakia_loop.EventLoop()


@functools.cache
def tag_output() -> None:
    """Has a server log each line under the request of the task or thread that prints it."""

    def write(plain: Callable[[str], int], text: str) -> int:
        ticket = printer.get()
        if not ticket or not isinstance(text, str):
            return plain(text)
        encoded = text.encode(errors="backslashreplace")
        sakia_native.print(ticket if ticket in printers else 0, encoded)
        return len(text)

    # Loggers hold these very objects.
    for stream in (sys.__stdout__, sys.__stderr__) if logs_output else ():
        vars(stream)["write"] = functools.partial(write, getattr(stream, "write"))  # noqa: B009


def check_result(result: object) -> None:
    if open_files:
        flush_files()
    if result is not None and not sakia_native.is_forked_child():
        raise sakia.Fatal(
            f"it returned a value of the type {type(result).__name__}; a function returns "
            "nothing, and answers with ctx.reply or ctx.send"
        )


def as_failure(error: BaseException) -> Exception:
    """It has the cause as its text, and no reference to the function's frames."""
    with contextlib.suppress(OSError):
        flush_files()
    return (sakia.Fatal if isinstance(error, sakia.Fatal) else sakia.Error)(describe(error))


def run(body: Body, attempt: Attempt) -> None:
    try:
        result = body(sakia.Context(attempt))
        if isinstance(result, CoroutineType):  # As from a decorator that is not `async` itself.
            import asyncio

            result = asyncio.run(result) if printer.get() else event_loop().run_alone(result)
        return check_result(result)
    except BaseException as error:
        if sakia_native.is_forked_child():
            raise
        failure = as_failure(error)
    finally:
        flush()
    raise failure


def run_on_thread(body: Body, attempt: Attempt, ticket: int) -> None:
    tag_output()
    printer.set(ticket)
    printers.add(ticket)
    try:
        run(body, attempt)
    finally:
        printers.remove(ticket)


AsyncBody = Callable[[sakia.Context], Coroutine[Any, Any, object]]


async def run_async(body: AsyncBody, attempt: Attempt, slot: int, ticket: int) -> None:
    printer.set(ticket)
    printers.add(ticket)
    failure: BaseException | None = None
    try:
        check_result(await body(sakia.Context(attempt)))
    except BaseException as error:
        failure = error if sakia_native.is_forked_child() else as_failure(error)
    flush()
    printers.remove(ticket)
    del event_loop().tasks[slot]
    sakia_native.end(slot, failure)


def start(body: AsyncBody, attempt: Attempt, slot: int, ticket: int) -> None:
    tag_output()
    event_loop().start(slot, run_async(body, attempt, slot, ticket))


def cancel(slot: int) -> None:
    event_loop().cancel(slot)


def await_work() -> None:
    event_loop().await_work()


def warn(name: str) -> None:
    if has_warned[0]:
        return
    has_warned[0] = 1
    print(
        f'sakia: function "{name}" kept a view of shared memory past its return, so its executor '
        "is replaced, which is slow; keep a copy instead, such as bytes(view) or array.copy()",
        file=sys.stderr,
    )


def serve(own_functions: int) -> None:
    for stream in (sys.stdout, sys.stderr):
        assert isinstance(stream, io.TextIOWrapper)
        # Whole lines, so that those of several executors do not mix.
        stream.reconfigure(errors="backslashreplace", line_buffering=True, write_through=False)
    faulthandler.enable()
    del sys.argv[1:]
    sys.path.insert(0, str(FOLDER))
    random_watch.start()
    sakia_native.serve(sys.modules[__name__], run, sakia.Fatal, own_functions)
