"""A server's addresses. sdk/client/endpoint_list.cpp has the same rules."""

import contextlib
import os
import ssl
import time
from collections.abc import Sequence
from http.client import HTTPConnection, HTTPException

from sakia._endpoint import Endpoint, PathLike, Token, server_addresses, tls_context
from sakia._errors import UsageError
from sakia._reconnect_policy import Kind, Setback

MOST_ADDRESSES = 100
CONNECT_TIME = 10
SILENCE_BEFORE_PROBE = 2
PROBE_TIME = 5


class EndpointList:
    """The gateways of one cluster, or a single server, and what is known of each. Thread-safe."""

    def __init__(
        self,
        server: str | Sequence[str] | None,
        token: str | None,
        data_dir: PathLike | None,
        ca_file: PathLike | None,
    ) -> None:
        given = Token.find(token)
        urls = server_addresses(server, given, data_dir)
        if len(urls) > MOST_ADDRESSES:
            raise UsageError(f"a client takes at most {MOST_ADDRESSES} addresses")
        has_tls = any(url.scheme == "https" for url in urls)
        tls = tls_context(ca_file or os.environ.get("SAKIA_CA_FILE") or None) if has_tls else None
        self.all = [Endpoint(url, given, data_dir, tls) for url in urls]
        for endpoint in self.all:
            if has_tls and endpoint.url.startswith("http:") and not endpoint.is_loopback:
                fault = "would get the token without TLS, unlike another address"
                raise UsageError(f"{endpoint.url} {fault}; write https://")
        self.current = 0  # The one that calls go to first.
        # The ends of the last probes.
        self._answered_at = [0.0] * len(urls)
        self._failed_at = [0.0] * len(urls)

    def move_on_from(self, index: int) -> None:
        if self.current == index:
            self.current = (index + 1) % len(self.all)

    def connect(self, index: int) -> HTTPConnection:
        """Raises `Setback`."""
        endpoint = self.all[index]
        message = f"cannot reach the server at {endpoint.url}"
        try:
            return endpoint.connect(CONNECT_TIME if len(self.all) == 1 else PROBE_TIME)
        except ssl.SSLCertVerificationError as error:
            advice = "give the certificate that signed it as `ca_file` or in SAKIA_CA_FILE"
            cause = f"its certificate is not trusted: {error}; {advice}"
            raise Setback(Kind.UNFIT, f"{message}: {cause}") from None
        except (OSError, HTTPException) as error:
            if isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
                cause = "it does not use TLS; write http://"
                raise Setback(Kind.UNFIT, f"{message}: {cause}") from None
            kind = Kind.ABSENT if isinstance(error, ConnectionRefusedError) else Kind.UNREACHABLE
            raise Setback(kind, f"{message}: {error}") from None

    def probe(self, index: int) -> None:
        """Asks for /healthz, with no token. Raises `Setback` unless any answer comes."""
        endpoint = self.all[index]
        try:
            with contextlib.closing(self.connect(index)) as link:
                link.request("GET", f"{endpoint.prefix}/healthz", headers=endpoint.relay_headers())
                link.getresponse().close()
        except (Setback, OSError, HTTPException) as error:
            self._failed_at[index] = time.monotonic()
            if isinstance(error, Setback):
                raise
            message = f"cannot reach the server at {endpoint.url}: it does not answer: {error}"
            raise Setback(Kind.UNREACHABLE, message) from None
        self._answered_at[index] = time.monotonic()

    def is_alive(self, index: int, quiet_since: float) -> bool:
        """Whether a try that has seen no byte since then is worth waiting for. It may `probe`."""
        last_sign = max(quiet_since, self._answered_at[index])
        if time.monotonic() - last_sign < SILENCE_BEFORE_PROBE:
            return True
        if self._failed_at[index] > last_sign:
            return False
        try:
            self.probe(index)
        except Setback:
            return False
        return True
