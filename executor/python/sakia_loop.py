"""An executor's event loop, which its `async` functions share."""

import asyncio
import contextlib
import warnings
from collections.abc import Coroutine
from typing import Any

import sakia_native


class EventLoop:
    """It runs only within these calls, so a plain function is free to run a loop of its own."""

    def __init__(self) -> None:
        self.tasks: dict[int, asyncio.Task[None]] = {}  # By slot.
        self.awaits_work = False
        self.loop = self.adopt(imports_loop() or asyncio.new_event_loop())

    def adopt(self, loop: asyncio.AbstractEventLoop) -> asyncio.AbstractEventLoop:
        for descriptor in sakia_native.wake_fds():
            loop.add_reader(descriptor, self.on_wake)
        return loop

    def open_loop(self) -> asyncio.AbstractEventLoop:
        if self.loop.is_closed():  # By a plain function.
            self.loop = self.adopt(asyncio.new_event_loop())
        return self.loop

    def on_wake(self) -> None:
        sakia_native.clear_wakes()
        if self.awaits_work:
            self.loop.stop()

    def start(self, slot: int, attempt: Coroutine[Any, Any, None]) -> None:
        """Returns once the attempt has ended, or has to wait."""
        self.tasks[slot] = self.open_loop().create_task(attempt)
        self.loop.stop()
        self.run()

    def cancel(self, slot: int) -> None:
        self.tasks[slot].cancel()

    def await_work(self) -> None:
        self.awaits_work = True
        self.run()
        self.awaits_work = False

    def run(self) -> None:
        try:
            self.open_loop().run_forever()
        except (SystemExit, KeyboardInterrupt):
            # It is also the result of the task that raised it, and so fails whoever awaits that.
            if sakia_native.is_forked_child():
                raise

    def run_alone(self, work: Coroutine[Any, Any, object]) -> object:
        return self.open_loop().run_until_complete(work)


def imports_loop() -> asyncio.AbstractEventLoop | None:
    """The thread's loop, to which an import may have tied a client."""
    with warnings.catch_warnings(), contextlib.suppress(RuntimeError):
        warnings.simplefilter("ignore", DeprecationWarning)
        loop = asyncio.get_event_loop()
        if not loop.is_closed():
            return loop
    return None
