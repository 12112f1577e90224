"""What the tests of the command and of the Python client share, since their rules are the same."""

import fcntl
import os
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from server_support import Server
from support import APPS, TestCase

WORKSHOP = APPS / "workshop"
LICENSE = Path("/usr/share/common-licenses/GPL-3")

for variable in list(os.environ):
    is_ours = variable in ("SAKIA_SERVER", "SAKIA_TOKEN", "SAKIA_CA_FILE")
    if is_ours or variable.lower().endswith("_proxy"):
        del os.environ[variable]

LISTER = """
    import os, sakia

    @sakia.function
    def files(ctx):
        found = [os.path.join(top, name)[2:] for top, _, names in os.walk(".") for name in names]
        found = [name + "*" * os.access(name, os.X_OK) for name in found]
        ctx.reply(" ".join(sorted(found)) + " " + open("linked.txt").read())
"""
LISTED = (
    ".well-known/a app.py data/big.bin data/empty linked.txt node_modules/.prisma/a sakia.toml "
    "tool* é.txt from afar"
)

# A manifest's line, and what the refusal of it says.
INCOMPLETE = [
    ('source = "../outside.py"', "outside the app's folder"),
    ('source = "/etc/passwd.py"', "outside the app's folder"),
    ('source = ["app.py", ".hidden/more.py"]', "is not deployed"),
    ('source = "app.py"\npython = "env"', "virtual environment"),
    ('source = "app.py"\npython = "env/bin/python3"', "virtual environment"),
]


class ClientCase(TestCase):
    """Its tests share a server that has the app `workshop`."""

    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(Server("--executors", 4, shared=cls.share_folders()))
        cls.server.deploy("workshop", WORKSHOP)

    def untidy_app(self, lines='source = "app.py"'):
        """A folder whose app replies with `LISTED` if the right files were deployed."""
        self.write(
            "app/sakia.toml", f'name = "a b/é"\nentry = "files"\n{lines}\nfunctions.files = {{}}'
        )
        self.write("app/app.py", LISTER)
        self.write("outside.py", LISTER)
        self.write("app/data/big.bin", bytes(100_000))
        for name in ("data/empty", "é.txt", ".env", ".hidden/more.py", "data/.git/config"):
            self.write(f"app/{name}", "")
        for name in ("__pycache__/app.pyc", "env/pyvenv.cfg", "env/bin/python3", "c/conda-meta/x"):
            self.write(f"app/{name}", "")
        for name in (".well-known/a", ".well-known/.env", ".env.local", ".aws/credentials"):
            self.write(f"app/{name}", "")
        for name in (".prisma/a", "p/.env.test", "p/.git/config", "p/.npmrc", ".cache/a"):
            self.write(f"app/node_modules/{name}", "")
        self.write("app/tool", "echo it has no first line").chmod(0o755)
        self.make_data_folder("app/state")
        app = self.folder / "app"
        if not (app / "pipe").exists():
            os.mkfifo(app / "pipe")
            (app / "linked.txt").symlink_to(self.write("far.txt", "from afar"))
            (app / "loop").symlink_to(app)
            (app / "broken").symlink_to("absent")
        return app

    def make_data_folder(self, folder):
        """Gives it the names of the files in a real one."""
        for file in filter(Path.is_file, self.server.data.iterdir()):
            self.write(f"{folder}/{file.name}", "")

    def record_server(self, folder, port):
        """Makes it look like the data folder of a server that runs at that port."""
        record = self.write(f"{folder}/address", f"1\nhttp 127.0.0.1 {port}\n")
        file = self.enterContext(record.open())
        fcntl.flock(file, fcntl.LOCK_EX)

    def closed_address(self):
        """One on loopback that refuses connections until the test ends."""
        unused = self.enterContext(socket.socket())
        unused.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{unused.getsockname()[1]}"

    def secure_server(self):
        """A server with TLS, and its certificate, which is for 127.0.0.1 alone."""
        certificate, key = self.folder / "certificate.pem", self.folder / "key.pem"
        request = "openssl req -x509 -newkey ed25519 -nodes -days 1 -subj /CN=sakia"
        options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
        subprocess.run([*request.split(), *options], check=True, capture_output=True)
        config = f'[tls]\ncertificate = "{certificate}"\nkey = "{key}"'
        trust = ssl.create_default_context(cafile=certificate)
        return self.enterContext(Server(config=config, tls=trust)), certificate

    def proxy(self):
        """The URL of a proxy that answers 401, and a list of the calls that it has been given."""
        calls = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                calls.append((self.path, self.headers["Authorization"]))
                self.send_error(401)

            def log_message(self, *_):
                pass

        listener = self.enterContext(HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
        self.addCleanup(listener.shutdown)
        return f"http://127.0.0.1:{listener.server_port}", calls

    def late_server(self):
        """The address of a stand-in for a server that is starting. It opens its port in a moment,
        and puts its token into `self.folder` only after the first call has been sent."""
        token = self.folder / "token"

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                token.write_text("late")
                self.send_response(200 if self.headers["Authorization"] == "Bearer late" else 401)
                self.end_headers()
                self.wfile.write(b'{"apps": []}')

            def log_message(self, *_):
                pass

        listener = self.enterContext(HTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False))
        listener.server_bind()
        self.record_server(".", listener.server_port)

        def serve():
            listener.server_activate()
            listener.serve_forever(0.01)

        threading.Timer(0.3, serve).start()
        self.addCleanup(listener.shutdown)
        return f"127.0.0.1:{listener.server_port}"

    def running(self, server=None):
        """The IDs of the requests that run."""
        page = (server or self.server).get("/v1/requests", state="running")
        return [request["id"] for request in page["requests"]]
