"""HTTP calls that outlast a server's restart. sdk/client/connection.cpp has the same rules."""

import contextlib
import functools
import json
import os
import select
import ssl
import time
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPResponse, IncompleteRead
from typing import Any, cast
from urllib.parse import quote, urlencode

from sakia._endpoint import Endpoint
from sakia._endpoint_list import EndpointList
from sakia._errors import Error, RequestError, UsageError
from sakia._reconnect_policy import Contact, Kind, ReconnectPolicy, Setback
from sakia._values import key_bytes
from sakia._watched_socket import WatchedSocket

SILENCE = 60  # Seconds that a server may say nothing, beyond those that it was asked to wait.
MOST_IDLE = 16
PROBLEM_SIZE = 1 << 20
WRONG_CALLS = (400, 404, 413, 414, 415, 422, 431)


class ForeignAnswer(Error):
    """One that no Sakia server gives."""


def path_of(*segments: str) -> str:
    quoted = (quote(key_bytes(segment), safe="") for segment in segments)
    return "/v1/" + "/".join(s.replace(".", "%2E") if s in (".", "..") else s for s in quoted)


def read_json(response: HTTPResponse) -> Any:
    body = response.read()
    try:
        return json.loads(body) if body else None
    except ValueError:
        raise ForeignAnswer(
            "the answer is not JSON; is that the address of a Sakia server?"
        ) from None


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

    def could_do_harm_later(self) -> bool:
        """A frozen node keeps what it is sent, and may act on it once it runs again."""
        return self.method != "GET" and "Idempotency-Key" not in self.headers


class GaveUp(Error):
    """An answer of 504 that is about no one request."""


def has_closed(link: HTTPConnection) -> bool:
    poll = select.poll()
    poll.register(link.sock, select.POLLIN)
    return bool(poll.poll(0))


def close_all(idle: list[list[HTTPConnection]]) -> None:
    for links in idle:
        with contextlib.suppress(IndexError):
            while True:
                links.pop().close()


def error_of(endpoint: Endpoint, response: HTTPResponse, exchange: Exchange) -> Exception:
    status, body = response.status, response.read(PROBLEM_SIZE)
    if status == 401:
        return Setback(Kind.UNAUTHORISED, endpoint.refusal())
    try:
        problem = json.loads(body)
        detail = str(problem["detail"])
    except (ValueError, LookupError, TypeError):
        message = f"{endpoint.url} answered {status}, and not as a Sakia server does"
        # A proxy says so while the server restarts. After a 502, the server may have had the call.
        may_pass = status == 503 or (status == 502 and exchange.is_repeatable)
        return Setback(Kind.BUSY, message) if may_pass else ForeignAnswer(message)
    if problem.get("state") in ("failed", "cancelled"):
        state = "timed_out" if status == 504 else problem["state"]
        return RequestError(detail, state, problem["id"])
    if problem.get("in_doubt") and not exchange.is_repeatable:
        return Error(detail)
    if (pause := response.getheader("Retry-After", "")).isdecimal():
        return Setback(Kind.OVERLOADED if status == 429 else Kind.BUSY, detail, int(pause))
    if status == 421:
        return Setback(Kind.UNFIT, detail)
    if status == 504:
        return GaveUp(detail)
    return UsageError(detail) if status in WRONG_CALLS else Error(detail)


class Connection:
    """All that leads to one server, at any of its addresses. Thread-safe, also after a fork."""

    def __init__(self, endpoints: EndpointList, patience: float) -> None:
        self._endpoints = endpoints
        self._has_several = len(endpoints.all) > 1
        self._patience = patience
        self._contact = Contact.NONE
        self._idle: list[list[HTTPConnection]] = [[] for _ in endpoints.all]
        self._process = os.getpid()
        weakref.finalize(self, close_all, self._idle)

    def close(self) -> None:
        close_all(self._idle)

    def impatient(self) -> "Connection":
        """One to the same server that tries each address only once."""
        return Connection(self._endpoints, 0)

    def send(self, exchange: Exchange) -> Any:
        policy = ReconnectPolicy(self._patience, len(self._endpoints.all))
        while True:
            address = policy.pick(self._endpoints.current)
            try:
                return self._try(address, exchange)
            except Setback as setback:
                if setback.kind is not Kind.OVERLOADED:
                    self._endpoints.move_on_from(address)
                if setback.kind is Kind.HANG_UP and not exchange.is_repeatable:
                    advice = "see whether the call took effect before you repeat it"
                    raise Error(f"{setback}; {advice}") from None
                url = self._endpoints.all[address].url
                if self._has_several and url not in str(setback):
                    setback.args = (f"{url}: {setback}",)
                time.sleep(policy.after(address, setback, self._contact))

    def _try(self, address: int, exchange: Exchange) -> Any:
        endpoint = self._endpoints.all[address]
        if self._has_several and exchange.could_do_harm_later():
            self._endpoints.probe(address)
        link = self._take_link(address)
        try:
            credentials = endpoint.headers(link)
            response = self._ask(address, link, exchange, credentials)
            self._contact, self._endpoints.current = Contact.ANSWERED, address
            # A server opens its port before it makes its token.
            if response.status == 401 and endpoint.may_admit_later(credentials):
                raise Setback(Kind.BUSY, endpoint.refusal())
            if not 200 <= response.status < 300:
                raise error_of(endpoint, response, exchange)
            answer = exchange.read(response)
            if response.length:
                raise IncompleteRead(b"", response.length)
        except BaseException as error:
            link.close()
            if isinstance(error, ForeignAnswer):
                raise Setback(
                    Kind.UNFIT if exchange.is_repeatable else Kind.HANG_UP, str(error)
                ) from None
            if isinstance(error, OSError | HTTPException):
                raise Setback(Kind.HANG_UP, f"lost the server at {endpoint.url}: {error}") from None
            raise
        if link.sock and response.isclosed() and len(self._idle[address]) < MOST_IDLE:
            self._idle[address].append(link)
        else:
            link.close()
        return answer

    def _take_link(self, address: int) -> HTTPConnection:
        if self._process != os.getpid():
            self.close()
            self._process = os.getpid()
        with contextlib.suppress(IndexError):
            while has_closed(link := self._idle[address].pop()):
                link.close()
            return link
        link = self._endpoints.connect(address)
        link.sock = WatchedSocket(link.sock)
        self._contact = max(self._contact, Contact.CONNECTED)
        return link

    def _ask(
        self, address: int, link: HTTPConnection, exchange: Exchange, credentials: dict[str, str]
    ) -> HTTPResponse:
        given = {name: value for name, value in exchange.query.items() if value is not None}
        query = urlencode(given, quote_via=quote, errors="surrogateescape")
        prefix = self._endpoints.all[address].prefix
        target = prefix + exchange.path + (f"?{query}" if query else "")
        headers = credentials | dict(exchange.headers)
        if exchange.method not in ("GET", "DELETE"):
            headers["Content-Length"] = str(exchange.size)
        # Giving a try up early helps only if another can follow it.
        is_watched = self._has_several and exchange.is_repeatable
        is_alive = functools.partial(self._endpoints.is_alive, address) if is_watched else None
        cast(WatchedSocket, link.sock).watch(SILENCE + exchange.hold, is_alive)
        # A server that refuses a call need not hear it out, and its answer is there all the same.
        with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
            link.request(exchange.method, target, exchange.body or None, headers)
        return link.getresponse()
