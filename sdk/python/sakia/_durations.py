import math
from datetime import timedelta

from sakia._errors import UsageError

Duration = timedelta | float | str  # A number counts seconds; text is as in a manifest.


def duration_text(duration: Duration) -> str:
    """As a manifest or a query has it."""
    if isinstance(duration, str):
        return duration
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not 0 <= seconds < math.inf:
        raise UsageError(f"a duration must be finite and not negative, unlike {duration!r}")
    return f"{max(round(seconds * 1_000_000), 1) if seconds else 0}us"
