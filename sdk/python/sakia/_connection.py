"""HTTP calls that outlast a server's restart. sdk/client/connection.cpp has the same rules."""

import contextlib
import json
import logging
import os
import random
import select
import ssl
import time
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPResponse, IncompleteRead
from typing import Any
from urllib.parse import quote, urlencode

from sakia._endpoint import Endpoint
from sakia._errors import Error, RequestError, UsageError
from sakia._values import key_bytes

SILENCE = 60  # Seconds that a server may say nothing, beyond those that it was asked to wait.
CONNECT_TIME = 10
QUIET_TIME = 1  # Seconds of setbacks that are not worth a warning, or that a server takes to start.
MOST_IDLE = 16
MOST_HANG_UPS = 4  # In a row, by something that has never answered.
PROBLEM_SIZE = 1 << 20
WRONG_CALLS = (400, 404, 413, 414, 415, 422, 431)

LOG = logging.getLogger("sakia")


def path_of(*segments: str) -> str:
    quoted = (quote(key_bytes(segment), safe="") for segment in segments)
    return "/v1/" + "/".join(s.replace(".", "%2E") if s in (".", "..") else s for s in quoted)


def read_json(response: HTTPResponse) -> Any:
    body = response.read()
    try:
        return json.loads(body) if body else None
    except ValueError:
        raise Error("the answer is not JSON; is that the address of a Sakia server?") from None


@dataclass
class Exchange:
    method: str
    path: str
    query: Mapping[str, object] = field(default_factory=dict)  # Values of None are left out.
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Iterable[bytes | memoryview] = ()  # It is iterated once for each try.
    size: int = 0
    hold: float = 0  # Seconds that the server may take on purpose.
    is_repeatable: bool = True  # Whether it does no harm if it arrives twice.
    read: Callable[[HTTPResponse], Any] = read_json  # For an answer of 2xx.


class GaveUp(Error):
    """An answer of 504 that is about no one request."""


class Setback(Exception):
    """A failure that may pass."""

    def __init__(self, message: str, pause: float = 0, is_hang_up: bool = False) -> None:
        super().__init__(message)
        self.pause = pause
        self.is_hang_up = is_hang_up


class Absent(Setback):
    """Nothing listens at an address that has never been reached."""


def has_closed(link: HTTPConnection) -> bool:
    poll = select.poll()
    poll.register(link.sock, select.POLLIN)
    return bool(poll.poll(0))


def close_all(links: list[HTTPConnection]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            links.pop().close()


class Connection:
    """Thread-safe, and usable after a fork."""

    def __init__(self, endpoint: Endpoint, patience: float) -> None:
        self._endpoint = endpoint
        self._patience = patience
        self._was_reached = False
        self._has_answered = False
        self._idle: list[HTTPConnection] = []
        self._process = os.getpid()
        weakref.finalize(self, close_all, self._idle)

    def close(self) -> None:
        close_all(self._idle)

    def impatient(self) -> "Connection":
        """One to the same server that tries only once."""
        return Connection(self._endpoint, 0)

    def send(self, exchange: Exchange) -> Any:
        deadline, pause, hang_ups, has_told = None, 0.02, 0, False
        while True:
            try:
                return self._try(exchange)
            except Setback as setback:
                hang_ups = hang_ups + 1 if setback.is_hang_up else 0
                if hang_ups == MOST_HANG_UPS and not self._has_answered:
                    raise Error(f"{setback}; if it uses TLS, write https://") from None
                deadline = deadline or time.monotonic() + self._patience
                left = deadline - time.monotonic()
                is_quiet = self._patience - left < QUIET_TIME
                if isinstance(setback, Absent) and not (is_quiet and left > 0):
                    raise Error(str(setback)) from None
                if left <= 0:
                    raise Error(f"{setback} (tried for {self._patience:g} s)") from None
                if not is_quiet and not has_told:
                    has_told = True
                    LOG.warning("sakia: %s; trying again for up to %g s", setback, self._patience)
                time.sleep(min(max(pause, setback.pause) * random.uniform(1, 1.5), left))
                pause = min(2 * pause, 0.5)

    def _try(self, exchange: Exchange) -> Any:
        link = self._take_link()
        try:
            credentials = self._endpoint.headers(link)
            response = self._ask(link, exchange, credentials)
            self._has_answered = True
            # A server opens its port before it makes its token.
            if response.status == 401 and self._endpoint.may_admit_later(credentials):
                raise Setback(str(self._endpoint.refusal()))
            if not 200 <= response.status < 300:
                raise self._error_of(response, exchange)
            answer = exchange.read(response)
            if response.length:
                raise IncompleteRead(b"", response.length)
        except BaseException as error:
            link.close()
            if not isinstance(error, OSError | HTTPException):
                raise
            message = f"lost the server at {self._endpoint.url}: {error}"
            if exchange.is_repeatable:
                raise Setback(message, is_hang_up=True) from None
            raise Error(message) from None
        if link.sock and response.isclosed() and len(self._idle) < MOST_IDLE:
            self._idle.append(link)
        else:
            link.close()
        return answer

    def _take_link(self) -> HTTPConnection:
        if self._process != os.getpid():
            self.close()
            self._process = os.getpid()
        with contextlib.suppress(IndexError):
            while has_closed(link := self._idle.pop()):
                link.close()
            return link
        message = f"cannot reach the server at {self._endpoint.url}"
        try:
            link = self._endpoint.connect(CONNECT_TIME)
        except ssl.SSLCertVerificationError as error:
            advice = "give the certificate that signed it as `ca_file` or in SAKIA_CA_FILE"
            raise Error(f"{message}: its certificate is not trusted: {error}; {advice}") from None
        except (OSError, HTTPException) as error:
            if isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
                raise Error(f"{message}: it does not use TLS; write http://") from None
            if self._was_reached:
                raise Setback(f"{message}: {error}") from None
            advice = "start one with `sakia serve`, or name another in SAKIA_SERVER"
            kind = Absent if isinstance(error, ConnectionRefusedError) else Error
            raise kind(f"{message}: {error}; {advice}") from None
        self._was_reached = True
        return link

    def _ask(
        self, link: HTTPConnection, exchange: Exchange, credentials: dict[str, str]
    ) -> HTTPResponse:
        given = {name: value for name, value in exchange.query.items() if value is not None}
        query = urlencode(given, quote_via=quote, errors="surrogateescape")
        target = self._endpoint.prefix + exchange.path + (f"?{query}" if query else "")
        headers = credentials | dict(exchange.headers)
        if exchange.method not in ("GET", "DELETE"):
            headers["Content-Length"] = str(exchange.size)
        link.sock.settimeout(SILENCE + exchange.hold)
        # A server that refuses a call need not hear it out, and its answer is there all the same.
        with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
            link.request(exchange.method, target, exchange.body or None, headers)
        return link.getresponse()

    def _error_of(self, response: HTTPResponse, exchange: Exchange) -> Exception:
        status, body = response.status, response.read(PROBLEM_SIZE)
        if status == 401:
            return self._endpoint.refusal()
        try:
            problem = json.loads(body)
            detail = str(problem["detail"])
        except (ValueError, LookupError, TypeError):
            message = f"{self._endpoint.url} answered {status}, and not as a Sakia server does"
            return Setback(message) if status in (502, 503) else Error(message)
        if problem.get("state") in ("failed", "cancelled"):
            state = "timed_out" if status == 504 else problem["state"]
            return RequestError(detail, state, problem["id"])
        if problem.get("in_doubt") and not exchange.is_repeatable:
            return Error(detail)
        if (pause := response.getheader("Retry-After", "")).isdecimal():
            return Setback(detail, int(pause))
        if status == 504:
            return GaveUp(detail)
        return UsageError(detail) if status in WRONG_CALLS else Error(detail)
