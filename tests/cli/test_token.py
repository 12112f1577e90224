"""A data folder's token goes to that folder's running server, and to no other listener."""

import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import client_support  # noqa: F401 (it clears the variables that name a server)
from server_support import Server
from support import ROOT, TestCase, sakia

sys.path.insert(0, str(ROOT / "sdk/python"))
import sakia as library


class Token(TestCase):
    def setUp(self):
        super().setUp()
        self.server = self.enterContext(Server(token=None))

    def stranger(self, host, port):
        """Listens there. Gives its port, and a list of the tokens that it is sent."""
        tokens = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                tokens.append(self.headers["Authorization"])
                self.send_error(401)

            def log_message(self, *_):
                pass

        class Listener(HTTPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        listener = self.enterContext(Listener((host, port), Handler))
        threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
        self.addCleanup(listener.shutdown)
        return listener.server_port, tokens

    def client(self, address, **options):
        return self.enterContext(library.Client(address, data_dir=self.server.data, **options))

    def assert_admitted(self, address):
        options = ("--server", address) if address else ()
        done = sakia("apps", *options, "--data-dir", self.server.data)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(self.client(address).apps(), [])

    def assert_withheld(self, host, port):
        port, tokens = self.stranger(host, port)
        words = "only to that folder's own running server"
        done = sakia("apps", "--server", f"{host}:{port}", "--data-dir", self.server.data)
        self.assert_fails(done, 2, words)
        self.assertRaisesRegex(library.UsageError, words, self.client(f"{host}:{port}").apps)
        self.assertEqual(tokens, [None, None])

    def test_its_server_gets_it_and_is_found_by_the_folder(self):
        for address in (self.server.url, f"localhost:{self.server.port}", None):
            self.assert_admitted(address)

    def test_another_port_or_address_does_not(self):
        self.assert_withheld("127.0.0.1", 0)
        self.assert_withheld("127.0.0.2", self.server.port)

    def test_nor_does_the_other_address_of_localhost(self):
        try:
            _, tokens = self.stranger("::1", self.server.port)
        except OSError:
            self.skipTest("this machine has no IPv6")
        self.assert_admitted(f"localhost:{self.server.port}")
        self.assertEqual(tokens, [])

    def test_nor_does_whoever_takes_the_port_of_a_killed_server(self):
        client = self.client(self.server.url, patience=0.2)
        self.assertEqual(client.apps(), [])
        self.server.kill()
        _, tokens = self.stranger("127.0.0.1", self.server.port)
        self.assertRaises(library.Error, client.apps)
        done = sakia("apps", "--server", self.server.url, "--data-dir", self.server.data)
        self.assert_fails(done, 2, "needs a token")
        self.assertEqual(set(tokens), {None})
