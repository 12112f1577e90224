"""Where a server is, and what it may be told. sdk/client/endpoint.cpp has the same rules."""

import base64
import http.client
import ipaddress
import os
import re
import socket
import ssl
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from sakia._address_record import recorded_addresses, recorded_nodes
from sakia._errors import UsageError

DEFAULT_SERVER = "http://127.0.0.1:7254"

LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}

PathLike = str | os.PathLike[str]


def parse_url(text: str) -> SplitResult:
    return urlsplit(text if "://" in text else f"http://{text}")


def parse_server(text: str) -> SplitResult:
    try:
        url = parse_url(text)
        is_plain = re.fullmatch("[!-~]+", text) and not re.search("[@?#]", text)
        if is_plain and url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    except ValueError:
        pass
    shown = "the server's address" if "@" in text else repr(text)  # It may have a password.
    raise UsageError(f"{shown} is not of the form http://HOST:PORT or https://HOST:PORT")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def default_data_folder() -> Path:
    base = os.environ.get("XDG_DATA_HOME", "")
    return (Path(base) if base.startswith("/") else Path.home() / ".local/share") / "sakia"


def checked_token(token: str, source: str) -> str:
    token = token.removeprefix("\ufeff").strip()
    if not re.fullmatch("[ -~]*", token):
        raise UsageError(f"the token from {source} must be one line of printable ASCII")
    return token


def tls_context(ca_file: PathLike | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise UsageError(f"cannot read certificates from {ca_file}: {error}") from None


class Token(NamedTuple):
    text: str  # Empty if none is given.
    source: str

    @staticmethod
    def find(argument: str | None) -> "Token":
        source = "the argument `token`" if argument else "SAKIA_TOKEN"
        text = argument or os.environ.get("SAKIA_TOKEN") or ""
        return Token(checked_token(text, source), source)


def folder_addresses(named_folder: PathLike | None) -> list[str]:
    """Those of the data folder's cluster or, if the folder is named, of its server."""
    by_port: dict[str, str] = {}
    for scheme, recorded, port in (
        recorded_addresses(Path(named_folder))
        if named_folder
        else recorded_nodes(default_data_folder())
    ):
        host = LOOPBACK_FOR.get(recorded, recorded)
        if is_loopback(host.strip("[]")):
            by_port.setdefault(port, f"{scheme}://{host}:{port}")
    return list(by_port.values())


def server_addresses(
    server: str | Sequence[str] | None, token: Token, data_dir: PathLike | None
) -> list[SplitResult]:
    """Those given, or else in the environment, or else the default. There is at least one."""
    server = server or os.environ.get("SAKIA_SERVER")
    if not server:
        server = ([] if token.text else folder_addresses(data_dir)) or DEFAULT_SERVER
    if isinstance(server, str):
        # A comma may be part of a password, of which the refusal must show nothing.
        server = [server] if "@" in server else re.split(", *", server)
    return [parse_server(address) for address in server]


class Endpoint:
    """One address of a server. Thread-safe."""

    def __init__(
        self, url: SplitResult, token: Token, data_dir: PathLike | None, tls: ssl.SSLContext | None
    ) -> None:
        self._token, self._token_source = token
        self._token_file = Path(data_dir or default_data_folder()).absolute() / "token"
        self._was_recorded = False

        self.url = url.geturl().rstrip("/")
        self._host = url.hostname or ""
        self._port = url.port or (443 if url.scheme == "https" else 80)
        self.is_loopback = is_loopback(self._host)
        self._tls = tls if url.scheme == "https" else None

        self._proxy = None
        if not self.is_loopback and not urllib.request.proxy_bypass(url.netloc):
            proxy = urllib.request.getproxies().get(url.scheme)
            self._proxy = parse_url(proxy) if proxy else None
        self._is_relayed = self._proxy is not None and self._tls is None
        self.prefix = self.url if self._is_relayed else url.path.rstrip("/")

    def connect(self, timeout: float) -> http.client.HTTPConnection:
        host, port = self._host, self._port
        if self._proxy:
            host, port = self._proxy.hostname or "", self._proxy.port or 80
        link = (
            http.client.HTTPSConnection(host, port, timeout=timeout, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(host, port, timeout=timeout)
        )
        if self._proxy and self._tls:
            link.set_tunnel(self._host, self._port, self._proxy_headers())
        try:
            if recorded := self._recorded_host():
                # Another program may listen at the other address of localhost.
                link.sock = socket.create_connection((recorded, port), timeout)
                link.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self._tls:
                    link.sock = self._tls.wrap_socket(link.sock, server_hostname=host)
            else:
                link.connect()
            link.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            if self.is_loopback and not is_loopback(link.sock.getpeername()[0]):
                raise UsageError(f"{self._host} is not a loopback address here; write 127.0.0.1")
        except BaseException:
            link.close()
            raise
        return link

    def relay_headers(self) -> dict[str, str]:
        return self._proxy_headers() if self._is_relayed else {}

    def headers(self, link: http.client.HTTPConnection) -> dict[str, str]:
        headers = self.relay_headers()
        recorded = self._recorded_host()
        is_own = recorded and link.sock.getpeername()[0] == recorded
        if token := self._token_in_file() if is_own else self._token:
            headers["Authorization"] = f"Bearer {token}"
        return headers

    def may_admit_later(self, sent: dict[str, str]) -> bool:
        """After an answer of 401: whether the data folder's server is starting or restarting."""
        if not self._recorded_host():
            return self._was_recorded
        token = self._token_in_file()
        return bool(token) and sent.get("Authorization") != f"Bearer {token}"

    def refusal(self) -> str:
        """For an answer of 401."""
        advice = "set SAKIA_TOKEN to the server's token"
        if self._token:
            fault = f"refused the token from {self._token_source}"
        elif not self.is_loopback:
            fault = "needs a token, and a data folder's goes only to a server on loopback"
        else:
            advice += ", or give its data folder as `data_dir`"
            file = self._token_file
            if not self._token_in_file():
                fault = f"needs a token, and none can be read from {file}"
            elif self._recorded_host():
                fault = f"refused the token in {file}"
            else:
                fault = f"needs a token, and {file} goes only to that folder's own running server"
        return f"the server at {self.url} {fault}; {advice}"

    def _recorded_host(self) -> str:
        """The address in numbers at which the data folder's server takes calls to this URL now."""
        if self._token or not self.is_loopback:
            return ""
        for server in recorded_addresses(self._token_file.parent):
            host = LOOPBACK_FOR.get(server.host, server.host).strip("[]")
            if server.host == "0.0.0.0" and self._host.startswith("127."):
                host = self._host
            named = ("127.0.0.1", "::1") if self._host == "localhost" else (self._host,)
            if server.port == str(self._port) and host in named:
                self._was_recorded = True
                return host
        return ""

    def _token_in_file(self) -> str:
        """Read each time, since the server may make it after the client has started."""
        try:
            text = self._token_file.read_text("utf-8", "replace")
        except OSError:
            return ""
        return checked_token(text, str(self._token_file))

    def _proxy_headers(self) -> dict[str, str]:
        if not (self._proxy and self._proxy.username):
            return {}
        secret = unquote(f"{self._proxy.username}:{self._proxy.password or ''}").encode()
        return {"Proxy-Authorization": f"Basic {base64.b64encode(secret).decode()}"}
