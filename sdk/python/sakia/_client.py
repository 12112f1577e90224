"""A client of `sakia serve`. See docs/python-client.md."""

import contextlib
import itertools
import json
import re
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from http.client import HTTPResponse
from pathlib import Path
from typing import Any, Self

from sakia._app_files import group_of, read_app
from sakia._connection import Connection, Exchange, GaveUp, path_of
from sakia._durations import Duration, duration_text
from sakia._endpoint import PathLike
from sakia._endpoint_list import EndpointList
from sakia._errors import Error, RequestError, UsageError
from sakia._result import Result, receive
from sakia._upload import OBJECTS, Input, Source, Upload
from sakia._workflow import Workflow, refuse_while_loading

__all__ = ["App", "Client", "Input", "Request", "Result"]

Json = dict[str, Any]

POLL = 20  # Seconds for which one HTTP call waits.
DEPLOY_TIME = 40 * 60  # Above the server's limits for compiling and initialising.
PAGE = 1000


def optional(duration: Duration | None) -> str | None:
    return None if duration is None else duration_text(duration)


def request_query(params: Mapping[str, str] | None, timeout: Duration | None) -> Json:
    query = {f"param.{name}": value for name, value in (params or {}).items()}
    return {**query, "timeout": optional(timeout)}


def post(
    connection: Connection,
    path: str,
    inputs: Iterable[Input | Source],
    query: Json,
    idempotency_key: str | None,
) -> Any:
    key = secrets.token_hex(16) if idempotency_key is None else idempotency_key
    if not re.fullmatch("[!-~]([ -~]*[!-~])?", key):
        raise UsageError(
            f"the idempotency key {key!r} is not printable ASCII, or starts or ends blank"
        )
    headers = {"Content-Type": OBJECTS, "Idempotency-Key": key}
    with contextlib.closing(Upload(inputs)) as body:
        return connection.send(Exchange("POST", path, query, headers, body, body.size))


def holds(seconds: float | None) -> Iterator[float]:
    """Cuts a wait into those of single calls. There is at least one."""
    if seconds is None:
        yield from itertools.repeat(POLL)
    else:
        deadline = time.monotonic() + seconds
        yield max(min(seconds, POLL), 0)
        while (left := deadline - time.monotonic()) > 0:
            yield min(left, POLL)


class Request:
    """A request on a server. Dropping it leaves the request running."""

    __module__ = "sakia"

    def __init__(self, connection: Connection, request_id: str) -> None:
        self._connection = connection
        self.id = request_id

    def __repr__(self) -> str:
        return f"<sakia.Request {self.id}>"

    def result(self) -> Result:
        """Waits for success. Raises `RequestError` for any other end."""

        def read(response: HTTPResponse) -> Result | None:
            body = receive(response)
            return Result(self.id, body) if response.status == 200 else None

        query, headers = {"wait": f"{POLL}s"}, {"Accept": OBJECTS}
        exchange = Exchange("GET", self._path("result"), query, headers, hold=POLL, read=read)
        result: Result | None = None
        while result is None:
            result = self._connection.send(exchange)
        return result

    def wait(self, timeout: float | None = None) -> bool:
        """Waits for any end, for at most `timeout` seconds, and says whether it has come."""
        for hold in holds(timeout):
            exchange = Exchange("GET", self._path(), {"wait": duration_text(hold)}, hold=hold)
            if self._connection.send(exchange)["state"] != "running":
                return True
        return False

    def describe(self) -> Json:
        """Its state, what runs, what it waits for, and its attempts."""
        description: Json = self._connection.send(Exchange("GET", self._path()))
        return description

    def cancel(self) -> bool:
        """Ends it. False if it had succeeded or failed before."""
        return bool(self._connection.send(Exchange("DELETE", self._path()))["state"] == "cancelled")

    def retry(self, *, timeout: Duration | None = None) -> None:
        """Lets a failed or cancelled request go on, under its ID and on the current version."""
        query = {"timeout": optional(timeout)}
        self._connection.send(Exchange("POST", self._path("retry"), query, is_repeatable=False))

    def put(self, bucket: str, *inputs: Input | Source, idempotency_key: str | None = None) -> None:
        """Puts objects into one of its external buckets, and returns once they are stored."""
        post(self._connection, self._path("buckets", bucket), inputs, {}, idempotency_key)

    def _path(self, *more: str) -> str:
        return path_of("requests", self.id, *more)


class App:
    """An app on a server, by its name: calls go to whichever version is current."""

    __module__ = "sakia"

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self.name = name

    def __repr__(self) -> str:
        return f"<sakia.App {self.name!r}>"

    def submit(
        self,
        *inputs: Input | Source,
        entry: str | None = None,
        params: Mapping[str, str] | None = None,
        timeout: Duration | None = None,
        idempotency_key: str | None = None,
    ) -> Request:
        """Starts a request, and returns once it is durable."""
        query = {"async": "true", "entry": entry, **request_query(params, timeout)}
        answer = post(self._connection, self._path("call"), inputs, query, idempotency_key)
        return Request(self._connection, answer["id"])

    def call(
        self,
        *inputs: Input | Source,
        entry: str | None = None,
        params: Mapping[str, str] | None = None,
        timeout: Duration | None = None,
        idempotency_key: str | None = None,
    ) -> Result:
        """Submits a request and waits for its result. Ctrl-C cancels it."""
        request = self.submit(
            *inputs, entry=entry, params=params, timeout=timeout, idempotency_key=idempotency_key
        )
        try:
            return request.result()
        except KeyboardInterrupt:
            with contextlib.suppress(Error):
                Request(self._connection.impatient(), request.id).cancel()
            raise
        except RequestError:
            raise
        except Error as error:
            error.add_note(f"request {request.id} may go on; client.request(ID) finds it")
            raise

    def put(
        self,
        bucket: str,
        *inputs: Input | Source,
        params: Mapping[str, str] | None = None,
        timeout: Duration | None = None,
        delay: Duration | None = None,
        idempotency_key: str | None = None,
    ) -> Request:
        """Puts objects into a bucket, as a durable request of their own."""
        query = {"delay": optional(delay), **request_query(params, timeout)}
        path = self._path("buckets", bucket)
        return Request(
            self._connection, post(self._connection, path, inputs, query, idempotency_key)["id"]
        )

    def drain(self, timeout: float | None = None) -> bool:
        """Waits until no request is left and open batches and windows have fired, for at most
        `timeout` seconds, and says whether that has come."""
        for hold in holds(timeout):
            query = {"timeout": duration_text(max(hold, 0.001))}
            with contextlib.suppress(GaveUp):
                self._connection.send(Exchange("POST", self._path("drain"), query, hold=hold))
                return True
        return False

    def describe(self) -> Json:
        """Its versions, functions, buckets and triggers, with their figures."""
        description: Json = self._connection.send(Exchange("GET", self._path()))
        return description

    def triggers(self) -> list[Json]:
        return list(self._connection.send(Exchange("GET", self._path("triggers")))["triggers"])

    def pause(self, *, trigger: str | None = None) -> None:
        """Pauses the app, or one trigger of it."""
        self._set_paused(trigger, True)

    def resume(self, *, trigger: str | None = None) -> None:
        self._set_paused(trigger, False)

    def delete(self, *, trigger: str | None = None) -> None:
        """Deletes the app and cancels its requests, or deletes a trigger until the next deploy."""
        self._connection.send(Exchange("DELETE", self._part(trigger), is_repeatable=False))

    def set_secret(self, name: str, value: str) -> None:
        """Stores a secret for the app's functions. The app need not be deployed yet."""
        path, body = path_of("secrets", self.name, name), value.encode()
        self._connection.send(Exchange("PUT", path, {}, {}, [body], len(body)))

    def delete_secret(self, name: str) -> None:
        path = path_of("secrets", self.name, name)
        self._connection.send(Exchange("DELETE", path, is_repeatable=False))

    def _set_paused(self, trigger: str | None, paused: bool) -> None:
        body = json.dumps({"paused": paused}).encode()
        headers = {"Content-Type": "application/json"}
        self._connection.send(
            Exchange("PATCH", self._part(trigger), {}, headers, [body], len(body))
        )

    def _part(self, trigger: str | None) -> str:
        return self._path() if trigger is None else self._path("triggers", trigger)

    def _path(self, *more: str) -> str:
        return path_of("apps", self.name, *more)


class Client:
    """Connects on first use. It and all that it gives are thread-safe.

    `server` is a URL, or those of a cluster's gateways, in a list or with commas between them.
    By default `server`, `token` and `ca_file` come from SAKIA_SERVER, SAKIA_TOKEN and
    SAKIA_CA_FILE. A server on loopback also gets the token in `data_dir`. Once it has been reached,
    a server that is away or overloaded is tried for `patience` seconds.
    """

    __module__ = "sakia"

    def __init__(
        self,
        server: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        data_dir: PathLike | None = None,
        ca_file: PathLike | None = None,
        patience: float = 60,
    ) -> None:
        self._connection = Connection(EndpointList(server, token, data_dir, ca_file), patience)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes idle connections. Requests go on."""
        self._connection.close()

    def deploy(self, app: Workflow | PathLike) -> App:
        """Deploys a workflow, or a folder with a sakia.toml, and returns once it takes traffic."""
        refuse_while_loading()
        name, files = (app.name, app._files()) if isinstance(app, Workflow) else read_app(Path(app))
        inputs = (
            Input(file, key=path, group=group_of(file)) for path, file in sorted(files.items())
        )
        with contextlib.closing(Upload(inputs)) as body:
            path, headers = path_of("apps", name), {"Content-Type": OBJECTS}
            self._connection.send(Exchange("PUT", path, {}, headers, body, body.size, DEPLOY_TIME))
        return self.app(name)

    def app(self, name: str) -> App:
        """Its calls raise `UsageError` if there is no such app."""
        return App(self._connection, name)

    def request(self, request_id: str) -> Request:
        """Its calls raise `UsageError` if there is no such request."""
        return Request(self._connection, request_id)

    def apps(self) -> list[Json]:
        return list(self._get("apps")["apps"])

    def requests(self, *, app: str | None = None, state: str | None = None) -> Iterator[Json]:
        """Newest first, fetched as they are needed."""
        before, limit = None, 50
        while True:
            page = self._get("requests", app=app, state=state, limit=limit, before=before)
            yield from page["requests"]
            if not (before := page["next"]):
                return
            limit = PAGE

    def logs(
        self, *, app: str | None = None, request: str | None = None, limit: int | None = None
    ) -> list[Json]:
        """The last lines of the log, oldest first."""
        return list(self._get("logs", app=app, request=request, limit=limit)["lines"])

    def status(self) -> Json:
        return self._get("status")

    def _get(self, resource: str, **query: object) -> Json:
        answer: Json = self._connection.send(Exchange("GET", path_of(resource), query))
        return answer
