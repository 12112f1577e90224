class Error(Exception):
    """Base of Sakia's exceptions. Its text says what happened, to what, and what to do."""

    __module__ = "sakia"


class Fatal(Error):
    """Raised by a function to fail its invocation with no retry."""

    __module__ = "sakia"


class UsageError(Error):
    """A wrong call or an invalid app. Nothing has run, and trying again will not help."""

    __module__ = "sakia"


class RequestError(Error):
    """A request did not succeed. Its text is the cause, with the traceback of a Python function.

    `state` is "failed", "timed_out" or "cancelled".
    """

    __module__ = "sakia"

    def __init__(self, cause: str, state: str, request_id: str) -> None:
        super().__init__(cause, state, request_id)
        self.state = state
        self.request_id = request_id

    def __str__(self) -> str:
        return str(self.args[0])
