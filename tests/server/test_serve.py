"""`sakia serve` as an operator meets it: settings, the token, signals and the systemd unit."""

import json
import shutil
import signal
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor

from server_support import TOKEN, Server
from support import APPS, PATIENCE, ROOT, SAKIA, TestCase, processes_in_session, sakia, wait_until


class Settings(TestCase):
    def serve(self, *options, **more):
        data = self.folder / "data"
        return sakia("serve", "--listen", "127.0.0.1:0", "--data-dir", data, *options, **more)

    def test_a_wrong_file_names_its_line_and_the_nearest_key(self):
        for text, *words in (
            ('\nlisten_on = "x"', ":2:", 'did you mean "listen"'),
            ("[limits]\n\nconections = 5", ":3:", 'did you mean "connections"'),
            ("[limit]", ":1:", 'did you mean "limits"'),
            ('[tls]\nkey = "k"', "certificate"),
            ("executors = 0", ":1:", "from 1 to 1024"),
            ("retention = 24", ":1:", "retention"),
            ('listen = "7254"', ":1:", "HOST:PORT"),
            ("log_format = true", ":1:", "log_format"),
            ("listen = ", ":1:", "not valid TOML"),
        ):
            file = self.write("server.toml", text.encode())
            self.assert_fails(self.serve("--config", file), 2, file, *words)
        self.assertFalse((self.folder / "data").exists())

    def test_wrong_options(self):
        for options, words in (
            (("--config", self.folder / "none.toml"), "none.toml"),
            (("--log-format", "xml"), "plain or json"),
            (("--store-size", "0"), "--store-size"),
            (("--listen", "127.0.0.1:0"), "--listen"),
            (("--lisen", "x"), 'did you mean "--listen"'),
        ):
            self.assert_fails(self.serve(*options), 2, words)

    def test_unusable_tls_files(self):
        file = self.write("etc/server.toml", 'tls = { certificate = "c.pem", key = "k.pem" }')
        self.assert_fails(self.serve("--config", file), 2, file.parent / "c.pem", "No such file")
        self.write("etc/c.pem", "no certificate")
        self.assert_fails(self.serve("--config", file), 2, "PEM")

    def test_options_override_a_file_as_windows_saves_it(self):
        text = '\ufeffstore_size = "1GiB"\r\n\r\nlog_format = "json"\r\ndata_dir = "other"\r\n'
        file = self.write("server.toml", text.encode())
        with Server("--config", file) as server:
            self.assertEqual(server.get("/v1/status")["store"]["size"], 2**30)
            self.assertEqual(json.loads(server.log().splitlines()[-1])["level"], "info")
        self.assertFalse((self.folder / "other").exists())

    def test_a_used_address_is_refused(self):
        with Server() as server:
            done = sakia("serve", "--listen", f"127.0.0.1:{server.port}", "--data-dir", self.folder)
        self.assert_fails(done, 1, "cannot listen on", "in use")

    def test_a_plug_in_finds_sakia_in_the_server(self):
        app = ROOT / "examples/session_window"
        with Server("--plugin", app / "plugin.cpp") as server:
            server.deploy("visits", app)
            server.call("visits", b"ann /home\nann /cart").expect(200)
            server.request("POST", "/v1/apps/visits/drain").expect(204)
            firing = server.get("/v1/requests")["requests"][0]
            self.assertEqual(server.result(firing["id"]).body, b"ann: /home /cart\n")


class Token(TestCase):
    def test_without_the_variable_it_is_made_once_and_private(self):
        with Server(token=None) as server:
            token = server.token
            self.assertEqual((server.data / "token").stat().st_mode & 0o777, 0o600)
            self.assertGreaterEqual(len(token), 32)
            server.kill()
            server.start()
            self.assertEqual(server.token, token)
            for value, status in (
                (f"bearer  {token}", 200),
                (token, 401),
                (f"Basic {token}", 401),
                (f"Bearer {token[:-1]}", 401),
                (f"Bearer {token}0", 401),
            ):
                headers = {"Authorization": value}
                server.request("GET", "/v1/apps", headers=headers, token=None).expect(status)
            self.assertEqual(server.stop(), 0)
            self.assertNotIn(token, server.log())

    def test_one_that_no_client_could_send_is_refused(self):
        serve = ("serve", "--listen", "127.0.0.1:0", "--data-dir", self.folder)
        for token in ("sécret", "two\nlines"):
            self.assert_fails(sakia(*serve, env={"SAKIA_TOKEN": token}), 2, "SAKIA_TOKEN", "ASCII")

    def test_an_empty_one_never_opens_the_server(self):
        with Server(token="") as server:
            for value in ("", "Bearer", "Bearer "):
                headers = {"Authorization": value}
                server.request("GET", "/v1/apps", headers=headers, token=None).expect(401)
            server.kill()
            (server.data / "token").write_text("\n")
            with self.assertRaisesRegex(AssertionError, "(?s)ended with 2.*holds no token"):
                server.start()
            (server.data / "token").write_text(f"\ufeff{TOKEN}\r\n")
            server.start()
            server.request("GET", "/v1/apps", token=TOKEN).expect(200)


class Stopping(TestCase):
    def begin_nap(self, seconds, config=""):
        self.server = self.enterContext(Server(config=config))
        self.server.deploy("mirror", APPS / "mirror")
        pool = ThreadPoolExecutor()
        self.addCleanup(pool.shutdown, wait=False)
        call = pool.submit(self.server.call, "mirror", seconds, entry="nap")
        wait_until(lambda: self.server.get("/v1/status")["invocations"]["running"], "it naps")
        return call

    def begin_drain(self, how):
        self.server.process.send_signal(how)
        wait_until(lambda: self.server.request("GET", "/healthz").status == 503, "it drains")

    def test_a_signal_lets_calls_finish_and_refuses_new_ones(self):
        call = self.begin_nap(b"1.5")
        idle = self.server.connect()
        self.addCleanup(idle.close)
        idle.connect()
        self.begin_drain(signal.SIGINT)
        self.server.call("mirror").expect(503)
        self.assertEqual(call.result().body, b"rested")
        self.assertEqual(self.server.process.wait(PATIENCE), 0)
        self.assertEqual(list(processes_in_session(self.server.process.pid)), [])

    def test_who_still_waits_after_the_drain_time_gets_503(self):
        call = self.begin_nap(b"600", 'drain_time = "100ms"')
        self.assertEqual(self.server.stop(), 0)
        call.result().expect(503)

    def test_a_second_signal_ends_it_at_once_and_it_can_start_again(self):
        call = self.begin_nap(b"600", 'drain_time = "1h"')
        self.begin_drain(signal.SIGTERM)
        self.assertEqual(self.server.stop(), 128 + signal.SIGTERM)
        self.assertRaises(ConnectionError, call.result)
        self.server.start()
        self.server.process.kill()
        self.addCleanup(self.server.process.wait)
        self.server.start()
        self.assertEqual(self.server.call("mirror", b"back").body, b"back")


@unittest.skipUnless(shutil.which("systemd-analyze"), "this machine has no systemd")
class Unit(TestCase):
    def test_systemd_accepts_it(self):
        text = (ROOT / "server/program/sakia.service").read_text()
        unit = self.write("sakia.service", text.replace("/usr/bin/sakia", f'"{SAKIA}"'))
        done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertNotIn("sakia", done.stderr)
