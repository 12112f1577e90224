"""A server with an edge, an origin behind it, and visitors in front."""

import contextlib
import http.client
import json
import re
import socket
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from server_support import Answer, Server
from support import PATIENCE, wait_until

EDGE = ("--edge-listen", "127.0.0.1:0")


def edge_server(*options, **more):
    return Server(*EDGE, *options, **more)


def allow(*origins):
    """The options that let apps use those origins, or those URLs."""
    return [word for one in origins for word in ("--allow-origin", getattr(one, "url", one))]


def edge_port(server, scheme="http"):
    return int(re.search(rf"serving routes at {scheme}://127\.0\.0\.1:(\d+)", server.log())[1])


def visit(server, path, method="GET", body=None, headers=(), connection=None):
    own = connection or http.client.HTTPConnection("127.0.0.1", edge_port(server), timeout=PATIENCE)
    try:
        own.request(method, path, body, dict(headers))
        response = own.getresponse()
        return Answer(response.status, response.headers, response.read())
    finally:
        if connection is None:
            own.close()


def exchange(server, request):
    """Sends those bytes, and gives all that comes back until the server closes."""
    with socket.create_connection(("127.0.0.1", edge_port(server)), PATIENCE) as connection:
        connection.sendall(request)
        return connection.makefile("rb").read()


def metric(server, name, **labels):
    """The sum of the samples that have those labels."""
    lines = server.request("GET", "/metrics").expect(200).body.decode().splitlines()
    return sum(
        float(line.rpartition(" ")[2])
        for line in lines
        if re.match(f"sakia_{name}[{{ ]", line)
        and all(f'{k}="{v}"' in line for k, v in labels.items())
    )


def route_app(name, file, code, *paths, top=""):
    """The files of an app whose function `serve` has those paths."""
    routes = "".join(f'[[routes]]\npath = "{path}"\nrun = "serve"\n' for path in paths)
    return {"sakia.toml": f'name = "{name}"\nsource = "{file}"\n{top}\n{routes}', file: code}


def files_of(folder, old, new):
    found = {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}
    return found | {"sakia.toml": found["sakia.toml"].replace(old.encode(), new.encode())}


def scripted(status, *fields, body=b""):
    return "\r\n".join([f"HTTP/1.1 {status} Whatever", *fields, "", ""]).encode() + body


class OriginHandler(BaseHTTPRequestHandler):
    """Answers with what it was asked, as JSON, unless its server has a script for the path."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def do_GET(self):
        body = self.read_body()
        self.server.asked[self.path] += 1
        if script := self.server.scripts.get(self.path):
            self.close_connection = True
            with contextlib.suppress(ConnectionError):
                for piece in script(self) if callable(script) else [script]:
                    self.wfile.write(piece)
            return
        headers = [[name.lower(), value] for name, value in self.headers.items()]
        seen = {"method": self.command, "path": self.path, "headers": headers}
        text = json.dumps(seen | {"body": body.decode("latin-1")}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(text)

    do_HEAD = do_POST = do_PUT = do_OPTIONS = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def origin(handler=OriginHandler, tls=None, host="127.0.0.1"):
    """A server on loopback with `url`, `scripts` by path, and counts of what was `asked`."""

    class Origin(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        request_queue_size = 128

    with Origin((host, 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        server.scripts, server.asked = {}, Counter()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


class Crowd:
    """Visits a path without a break, with GET and with POST, and counts the answers."""

    def __init__(self, server, path, visitors=4):
        self.answers = [Counter() for _ in range(visitors)]
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._go, args=(server, path, ("GET", "POST")[n % 2], counts))
            for n, counts in enumerate(self.answers)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.daemon = True
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def _go(self, server, path, method, counts):
        connection = http.client.HTTPConnection("127.0.0.1", edge_port(server), timeout=PATIENCE)
        with contextlib.closing(connection):
            while not self._stopping.wait(0.002):
                try:
                    answer = visit(server, path, method, connection=connection)
                    counts[answer.status, answer.body] += 1
                except (OSError, http.client.HTTPException) as error:
                    counts[0, repr(error)] += 1
                    connection.close()

    def total(self):
        return sum((Counter(dict(counts)) for counts in self.answers), Counter())

    def statuses(self):
        return {status for status, _ in self.total()}

    def await_more(self, body, count=8):
        wanted = self.total()[200, body] + count
        wait_until(lambda: self.total()[200, body] >= wanted, f"visitors get {body!r}", 30)
