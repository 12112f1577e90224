"""When and where a call is tried again. sdk/client/reconnect_policy.cpp has the same rules."""

import enum
import logging
import random
import time

from sakia._errors import Error, UsageError

QUIET_TIME = 1  # Seconds of setbacks that are not worth a warning, or that a server takes to start.
MOST_HANG_UPS = 4  # In a row, by something that has never answered.

LOG = logging.getLogger("sakia")


class Kind(enum.Enum):
    ABSENT = enum.auto()  # Nothing listens at the address.
    UNREACHABLE = enum.auto()  # Nothing was sent, for another cause.
    HANG_UP = enum.auto()  # The call may have arrived.
    BUSY = enum.auto()  # This node said to come back.
    OVERLOADED = enum.auto()  # So did the app, and any other address would say the same.
    UNAUTHORISED = enum.auto()  # This and the next will not pass, but another address may do.
    UNFIT = enum.auto()


class Contact(enum.IntEnum):
    """What has been seen of the server so far, at any address."""

    NONE = 0
    CONNECTED = 1
    ANSWERED = 2


class Setback(Exception):
    """A try that failed in a way that time or another address may mend."""

    def __init__(self, kind: Kind, message: str, pause: float = 0) -> None:
        super().__init__(message)
        self.kind = kind
        self.pause = pause


class ReconnectPolicy:
    """One serves one run of setbacks."""

    def __init__(self, limit: float, addresses: int) -> None:
        self._limit = limit
        self._addresses = addresses
        self._setbacks: dict[int, tuple[Kind, str]] = {}  # The last of each address.
        self._since: float | None = None
        self._pause = 0.01
        self._hang_ups = 0
        self._has_told = False

    def pick(self, current: int) -> int:
        """The first address from `current` on that has not failed, or `current` if all have."""
        in_turn = ((current + step) % self._addresses for step in range(self._addresses))
        return next((address for address in in_turn if address not in self._setbacks), current)

    def after(self, address: int, setback: Setback, contact: Contact) -> float:
        """The pause before the next try. It gives up only once every address has been tried."""
        self._since = self._since or time.monotonic()
        if setback.kind is Kind.OVERLOADED:
            self._setbacks.pop(address, None)
        else:
            self._setbacks[address] = setback.kind, str(setback)
            if len(self._setbacks) < self._addresses:
                return 0
        self._hang_ups = self._hang_ups + 1 if setback.kind is Kind.HANG_UP else 0
        waited = time.monotonic() - self._since
        if error := self._reason_to_give_up(setback, waited, contact):
            raise error from None
        if waited >= QUIET_TIME and not self._has_told:
            self._has_told = True
            advice = f"; trying again for up to {self._limit:g} s"
            LOG.warning("sakia: %s", self._describe(setback, advice))
        self._pause = min(2 * self._pause, 0.5)
        return min(max(self._pause, setback.pause) * random.uniform(1, 1.5), self._limit - waited)

    def _reason_to_give_up(self, last: Setback, waited: float, contact: Contact) -> Error | None:
        kinds = [kind for kind, _ in self._setbacks.values()]
        if kinds.count(Kind.UNAUTHORISED) == self._addresses:
            return UsageError(self._describe(last))
        if kinds.count(Kind.UNAUTHORISED) + kinds.count(Kind.UNFIT) == self._addresses:
            return Error(self._describe(last))
        may_be_starting = Kind.ABSENT in kinds and waited < min(QUIET_TIME, self._limit)
        if contact is Contact.NONE and not may_be_starting:
            advice = "; start one with `sakia serve`, or name another in SAKIA_SERVER"
        elif self._hang_ups >= MOST_HANG_UPS and contact is not Contact.ANSWERED:
            advice = "; if it uses TLS, write https://"
        elif waited >= self._limit:
            advice = f" (tried for {self._limit:g} s)"
        else:
            return None
        return Error(self._describe(last, advice))

    def _describe(self, last: Setback, advice: str = "") -> str:
        """The last setback, or with several addresses, that of each."""
        if self._addresses == 1 or len(self._setbacks) < self._addresses:
            return f"{last}{advice}"
        causes = "".join(f"\n  {cause}" for _, (_, cause) in sorted(self._setbacks.items()))
        return f"none of the server's {self._addresses} addresses works{advice}:{causes}"
