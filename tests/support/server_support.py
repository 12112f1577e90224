"""A real `sakia serve` on a free loopback port, for tests."""

import http.client
import json
import os
import re
import signal
import socket
import ssl
import subprocess
import tempfile
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlencode

import msgpack
from support import PATIENCE, command, environment, open_to_functions, wait_until

OBJECTS = "application/vnd.sakia.objects"
TOKEN = "token-for-tests"
SHARDS = os.environ.get("SAKIA_TEST_SHARDS")  # For every server that names no number.


def pack_objects(objects: Iterable[tuple[str | bytes, bytes]]) -> bytes:
    """Pairs of a key and a payload, in the objects format."""
    return b"".join(
        msgpack.packb([os.fsencode(key), b"", None, len(payload)]) + payload
        for key, payload in objects
    )


def sandbox_table(shared: Path | None, read_only: Path | None = None) -> str:
    """The [sandbox] of a configuration file, in which functions write to the folder `shared`."""
    paths = {"writable": shared and open_to_functions(shared), "read_only": read_only}
    lines = [f"{key} = {json.dumps(str(path))}\n" for key, path in paths.items() if path]
    return "\n[sandbox]\n" + "".join(lines) if lines else ""


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)

    def expect(self, status: int) -> Self:
        if self.status != status:
            raise AssertionError(f"got {self.status}, not {status}: {self.body[:2000]!r}")
        return self


class Server:
    """Use it in `with`, or with `enterContext` or `enterClassContext`, which start it.

    `options` go to `sakia serve`, and `config` is the text of a configuration file. After `stop`
    or `kill`, `start` brings it back on the same port and data folder. Any thread may call it.

    Its sandbox is on. A test that steers functions through files names their folder in `shared`.
    """

    def __init__(
        self,
        *options: object,
        config: str = "",
        shared: Path | None = None,
        env: Mapping[str, object] = {},
        token: str | None = TOKEN,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="sakia-server-")
        self.folder = Path(self._temporary.name)
        self.data = self.folder / "data"
        self.options = options
        if config := textwrap.dedent(config) + sandbox_table(shared):
            (self.folder / "server.toml").write_text(config)
            self.options += ("--config", self.folder / "server.toml")
        self.env = {"SAKIA_LOG": "info", **env} | ({} if token is None else {"SAKIA_TOKEN": token})
        self.token = token
        self.tls = tls
        self.port = 0
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._temporary.cleanup()

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"

    @property
    def client_env(self) -> dict[str, object]:
        """The variables that lead a client to it."""
        return {"SAKIA_SERVER": self.url, "SAKIA_TOKEN": self.token}

    def log(self) -> str:
        """Its standard error since the last start."""
        return (self.folder / "log").read_text(errors="replace")

    def start(self) -> None:
        """Returns once it is healthy."""
        arguments = ("serve", "--listen", f"127.0.0.1:{self.port}", "--data-dir", self.data)
        if SHARDS and "--shards" not in self.options:
            arguments += ("--shards", SHARDS)
        variables = environment(self.env)
        if "SAKIA_TOKEN" not in self.env:
            variables.pop("SAKIA_TOKEN", None)
        with (self.folder / "log").open("wb") as log:
            self.process = process = subprocess.Popen(
                command(arguments + self.options),
                env=variables,
                stdin=subprocess.DEVNULL,
                stderr=log,
                start_new_session=True,
            )

        def is_healthy() -> bool:
            if process.poll() is not None:
                raise AssertionError(f"the server ended with {process.returncode}: {self.log()}")
            if not (found := re.search(r"listening on https?://127\.0\.0\.1:(\d+)", self.log())):
                return False
            self.port = int(found[1])
            return self.request("GET", "/healthz", token=None).status == 200

        wait_until(is_healthy, "the server is healthy")
        if SHARDS:  # It makes the first shard the busiest.
            self._idle = socket.create_connection(("127.0.0.1", self.port))
        if "SAKIA_TOKEN" not in self.env:
            self.token = (self.data / "token").read_text().strip()

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        """Sends the signal, and gives the exit status."""
        assert self.process is not None
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def kill(self) -> None:
        if self.process is not None:
            self.stop(signal.SIGKILL)

    def connect(self) -> http.client.HTTPConnection:
        if self.tls:
            return http.client.HTTPSConnection(
                "127.0.0.1", self.port, timeout=PATIENCE, context=self.tls
            )
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, object] = {},
        headers: Mapping[str, str] = {},
        token: str | None = "",
    ) -> Answer:
        """One call on a new connection. A dict goes as JSON. `token`: another one, or none."""
        fields = dict(headers)
        if token is not None:
            fields["Authorization"] = f"Bearer {token or self.token}"
        if isinstance(body, dict):
            body = json.dumps(body).encode()
            fields["Content-Type"] = "application/json"
        if query:
            path += "?" + urlencode(query, quote_via=quote)
        connection = self.connect()
        try:
            connection.request(method, path, body, fields)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path: str, **query: object) -> Any:
        """The JSON of a call that must succeed."""
        return self.request("GET", path, query=query).expect(200).json()

    def upload(self, name: str, files: Mapping[str, str | bytes]) -> Answer:
        """Tries to deploy those files. Text is dedented."""
        body = pack_objects(
            (path, textwrap.dedent(content).encode() if isinstance(content, str) else content)
            for path, content in files.items()
        )
        path = f"/v1/apps/{quote(name, safe='')}"
        return self.request("PUT", path, body, headers={"Content-Type": OBJECTS})

    def deploy(self, name: str, app: Path | Mapping[str, str | bytes]) -> Any:
        """Deploys a folder or some files, whose manifest has that name. Gives the app's JSON."""
        if isinstance(app, Path):
            files = [f for f in app.rglob("*") if f.is_file() and "__pycache__" not in f.parts]
            app = {str(file.relative_to(app)): file.read_bytes() for file in files}
        return self.upload(name, app).expect(200).json()

    def call(
        self, app: str, body: Any = b"", headers: Mapping[str, str] = {}, **query: object
    ) -> Answer:
        path = f"/v1/apps/{quote(app, safe='')}/call"
        return self.request("POST", path, body, query=query, headers=headers)

    def submit(
        self, app: str, body: Any = b"", headers: Mapping[str, str] = {}, **query: object
    ) -> str:
        """An async call that must be accepted. Gives the request's ID."""
        return self.call(app, body, headers, **query, **{"async": "true"}).expect(202).json()["id"]

    def result(self, request: str) -> Answer:
        """Waits for the request's end."""
        return self.request("GET", f"/v1/requests/{request}/result?wait={PATIENCE - 10}s")


def heap_megabytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1024
