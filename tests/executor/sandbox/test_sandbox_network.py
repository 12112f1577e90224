"""What an app with `network` reaches. The server's machine and another are network namespaces."""

import os
import select
import shutil
import signal
import socket
import socketserver
import stat
import subprocess
import threading
import unittest
from pathlib import Path
from unittest import mock

from cluster_network import Network, why_no_namespaces
from cluster_support import descendants_of
from server_support import Server
from support import SAKIA, TestCase, command, wait_until
from test_sandbox import evaluate, inmate

PORT = 7000
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
# The server gets its own resolver, and /dev/net/tun with the mode that Debian gives it.
OWN_FILES = 'mount --bind "$1" /etc/resolv.conf && mount --bind "$2" /dev/net/tun && shift 2'
# Sends a word in each way, also from a socket that is bound to the way out.
KNOCK = """
    for host in {hosts}:
        family = socket.AF_INET6 if ':' in host else socket.AF_INET
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            for device in {devices}:
                with socket.socket(family, kind) as one:
                    one.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
                    one.settimeout({patience})
                    if one.connect_ex((host, {port})) == 0:
                        one.send(b'knock')
    with socket.socket(socket.AF_UNIX) as one:
        one.connect_ex('\\0door')"""


class Resolver(socketserver.BaseRequestHandler):
    """Gives every name the other machine's IPv4 address."""

    def handle(self):
        query, port = self.request
        question = query[12 : query.index(0, 12) + 5]
        record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton("10.77.0.2")
        answer = record if question.endswith(b"\0\1\0\1") else b""
        head = query[:2] + b"\x81\x80\0\1\0" + bytes([bool(answer), 0, 0, 0, 0])
        port.sendto(head + question + answer, self.client_address)


class UDP6Server(socketserver.UDPServer):
    address_family = socket.AF_INET6


@unittest.skipIf(why_no_namespaces(), why_no_namespaces())
class Reach(TestCase):
    def setUp(self):
        super().setUp()
        network = Network()
        self.addCleanup(network.close)
        here, there = network.add_machine(), network.add_machine()
        here.configure("address add 2001:db8::1/64 dev eth0 nodad")
        there.configure("address add 2001:db8::2/64 dev eth0 nodad")
        with there.entered():
            self.outside = self.listen("10.77.0.2", "2001:db8::2")
        self.enterContext(here.entered())
        self.local = self.listen("127.0.0.1", "127.0.0.53", "::1")
        self.local.append(door := self.enterContext(socket.socket(socket.AF_UNIX)))
        door.bind("\0door")
        door.listen()

    def listen(self, *hosts):
        ports = []
        for host in hosts:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                ports.append(self.enterContext(socket.socket(family, kind)))
                ports[-1].bind((host, PORT))
            ports[-2].listen()
        return ports

    def serve(self, nameserver="127.0.0.53", prefix=(), tun_mode=0o666):
        kind = UDP6Server if ":" in nameserver else socketserver.UDPServer
        resolver = self.enterContext(kind((nameserver, 53), Resolver))
        threading.Thread(target=resolver.serve_forever, args=(0.02,), daemon=True).start()
        self.addCleanup(resolver.shutdown)
        self.folder.chmod(0o755)
        settings = self.write("resolv.conf", f"nameserver {nameserver}\n")
        os.mknod(tun := self.folder / "tun", stat.S_IFCHR, os.makedev(10, 200))
        tun.chmod(tun_mode)
        wrapper = ["unshare", "--mount", "sh", "-c", OWN_FILES + ' && exec "$@"', "sh"]
        wrapper += [settings, tun, *prefix]
        server = Server(config='[sandbox]\nnetwork = ["*"]\nloopback = ["near"]\n')
        server.env["XDG_CACHE_HOME"] = server.folder / "cache"
        if prefix:
            if subprocess.run([*prefix, "test", "-x", SAKIA]).returncode:
                self.skipTest("other users cannot read this build")
            shutil.chown(server.folder, 65534)
        with mock.patch("server_support.command", lambda words: wrapper + command(words)):
            return self.enterContext(server)

    def knock(self, server, app, hosts, devices=(b"",), patience=30):
        code = KNOCK.format(hosts=hosts, devices=devices, patience=patience, port=PORT)
        self.assertIsNone(evaluate(server, code, app))

    def reached(self, ports):
        return select.select(ports, [], [], 0)[0]

    def check(self, server):
        for name in ("far", "near"):
            server.deploy(name, inmate(name, "network = true"))
        loopback = ["127.0.0.1", "127.0.0.53", "0.0.0.0", "::1", "::", "::ffff:127.0.0.1"]
        gateways = ["192.88.99.2", "192.88.99.3", "fd00::2", "fd00::3"]
        self.knock(server, "far", loopback + gateways, (b"", b"tap0"), patience=0.1)
        self.knock(server, "far", ["elsewhere.test", "2001:db8::2"], (b"", b"tap0"))
        wait_until(lambda: self.reached(self.outside) == self.outside, "it reaches others", 30)
        self.assertEqual(self.reached(self.local), [])

        self.knock(server, "near", [*loopback, "elsewhere.test"])
        self.assertEqual(self.reached(self.local), self.local)

    def test_only_a_listed_app_reaches_the_loopback(self):
        self.check(self.serve())

    def test_that_holds_for_a_server_that_is_not_root(self):
        self.check(self.serve("::1", AS_NOBODY))

    def test_a_server_that_cannot_give_a_network_says_so(self):
        server = self.serve(prefix=AS_NOBODY, tun_mode=0o600)
        refused = server.upload("far", inmate("far", "network = true")).expect(400)
        self.assertIn("/dev/net/tun", refused.json()["detail"])

    def test_the_way_out_comes_back_and_ends_with_the_server(self):
        server = self.serve()
        server.deploy("far", inmate("far", "network = true"))

        def uplinks():
            family = descendants_of(server.process.pid)
            return [pid for pid in family if name_of(pid) == "slirp4netns"]

        [first] = uplinks()
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: not name_of(first), "it has ended", 30)
        wait_until(lambda: server.call("far").status == 200 and uplinks(), "it is back", 30)
        self.knock(server, "far", ["10.77.0.2"])
        self.assertTrue(self.reached(self.outside))
        [second] = uplinks()
        server.kill()
        wait_until(lambda: not name_of(second), "it has ended", 30)


def name_of(pid):
    """Empty once it has ended."""
    try:
        name, _, rest = Path(f"/proc/{pid}/stat").read_text().partition("(")[2].rpartition(") ")
    except OSError:
        return ""
    return "" if rest.startswith("Z") else name
