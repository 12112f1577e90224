class Error(Exception):
    """Base of Sakia's exceptions. Its text says what happened, to what, and what to do."""

    __module__ = "sakia"


class Fatal(Error):
    """Raised by a function to fail its invocation with no retry."""

    __module__ = "sakia"
