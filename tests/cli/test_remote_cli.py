"""The commands that talk to a server."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

from client_support import INCOMPLETE, LICENSE, LISTED, WORKSHOP, ClientCase
from server_support import Server
from support import PATIENCE, ROOT, sakia, wait_until

HOSTILE = "a\x1b[2J\x07\r\x9b\x7fz"
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class Commands(ClientCase):
    def ask(self, *arguments, **options):
        return sakia(*arguments, env=self.server.client_env, **options)

    def said(self, *arguments, **options):
        done = self.ask(*arguments, **options)
        self.assertEqual(done.returncode, 0, done.stderr.decode())
        return done.stdout.decode()

    def json(self, *arguments):
        return json.loads(self.said(*arguments, "--json"))

    def submit(self, entry, text, *more):
        request = self.said("call", "workshop", "--async", "--entry", entry, "--text", text, *more)
        self.addCleanup(self.server.request, "DELETE", f"/v1/requests/{request.strip()}")
        return request.removesuffix("\n")

    def described(self, request, part):
        wait_until(lambda: part in self.said("describe", request), f"it says {part}", 20)
        return self.said("describe", request)

    def peak_megabytes(self, *arguments, **options):
        process = self.start(*arguments, env=self.server.client_env, **options)
        size = peak = 0
        while part := process.stdout.read(2**20):
            size += len(part)
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
        self.assertEqual(process.wait(), 0, process.stderr.read())
        return size, peak / 1024

    def test_a_call_takes_inputs_as_run_does(self):
        file = self.write("b.bin", bytes(range(256)) * 100)
        inputs = ("--input", file, "--text", "t", "--input", "-", "--text=")
        done = self.ask("call", "workshop", *inputs, stdin=b"piped")
        self.assert_prints(done, b"tpiped" + file.read_bytes())
        self.assert_prints(self.ask("call", "workshop"), b"")
        params = ("--param", "a &=1", "--param", "a &=%é= +", "--param", "empty=")
        for name, value in (("a &", "%é= +"), ("empty", ""), ("other", "unset")):
            got = self.said("call", "workshop", "--entry", "param", "--text", name, *params)
            self.assertEqual(got, value)

    def test_large_inputs_and_results_are_streamed(self):
        with (self.folder / "large").open("w+b") as file:
            file.truncate(48 * 2**20)
            size, peak = self.peak_megabytes("call", "workshop", "--input", "-", stdin=file)
        self.assertEqual(size, 48 * 2**20)
        self.assertTrue(0 < peak < 32, peak)
        piped = os.urandom(9 * 2**20)
        self.assertTrue(self.ask("call", "workshop", "--input", "-", stdin=piped).stdout == piped)

    def test_exit_statuses(self):
        failed = self.ask("call", "workshop", "--entry", "fail", "--text", "oops")
        self.assert_fails(failed, 1, "ValueError: oops", "Traceback", "sakia describe")
        late = ("--entry", "block", "--text", "absent", "--timeout", "50ms")
        self.assert_fails(self.ask("call", "workshop", *late), 1, "50ms")
        for arguments, word in [
            ("call absent", "absent"),
            ("call ..", '".."'),
            ("call", "NAME is missing"),
            ("call workshop --entry mirrr", 'did you mean "mirror"'),
            ("call workshop --input /no/such/file", "/no/such/file"),
            ("call workshop --json", "--async"),
            ("call workshop --idempotency-key é", "ASCII"),
            ("call workshop hello", "--text"),
            ("describe 12", "12"),
            ("result 0000000000000001-1", "0000000000000001-1"),
            ("requests --state odd", "odd"),
            ("requests --limit 0", "--limit"),
            ("put notes --text a", "either --app"),
            ("put notes --app workshop", "nothing to put"),
            ("put notes --request 1 --text a --delay 1s", "--delay needs --app"),
            ("pause workshop --trigger absent", "absent"),
            ("deploy /no/such/app", "sakia.toml"),
            ("status --server ftp://127.0.0.1", "http://HOST:PORT"),
        ]:
            with self.subTest(arguments):
                self.assert_fails(self.ask(*arguments.split()), 2, word)

    def test_an_async_call_and_its_key(self):
        key = ("--idempotency-key", self.folder.name)
        request = self.submit("block", self.folder / "go", *key)
        self.assertEqual(self.submit("block", self.folder / "go", *key), request)
        self.assert_fails(self.ask("call", "workshop", "--text", "other", *key), 2, "key")
        self.assert_fails(self.ask("result", request, "--wait", "10ms"), 1, "still running")
        self.assertRegex(self.described(request, "running attempt 1"), r"block +running attempt 1")
        self.assertRegex(self.said("trace", request), r"block +1 +\| *>+\| +running")
        self.assertIn(request, self.said("requests", "--state", "running", "--app", "workshop"))
        self.write("go", "")
        self.assertEqual(self.said("result", request), "released")
        self.assertEqual(self.said("cancel", request), f"{request} had already succeeded\n")

    def test_ctrl_c_cancels_a_call(self):
        arguments = ("call", "workshop", "--entry", "block", "--text", "absent")
        process = self.start(*arguments, env=self.server.client_env)
        wait_until(self.running, "it runs")
        [request] = self.running()
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(PATIENCE), -signal.SIGINT)
        self.assertEqual(self.json("describe", request)["state"], "cancelled")

    def test_describe_says_what_a_request_waits_for(self):
        request = self.submit("order", "pizza")
        text = self.described(request, '"approval"')
        self.assertRegex(text, 'trigger parts:ship .*"approval".*holds 1 object')
        self.assertIn(f'sakia put "parts" --request {request}', text)
        put = ("put", "parts", "--request", request, "--key", "approval", "--text", "granted")
        self.assertEqual(self.json(*put), {"id": request})
        self.assertEqual(self.said("result", request), "pizza granted")
        self.assert_fails(self.ask(*put), 1, "ended")

    def test_describe_shows_errors_between_attempts(self):
        request = self.submit("linger", "")
        text = self.described(request, "backing off")
        self.assertRegex(text, "linger +backing off after attempt 1; the next is due in")
        self.assertRegex(text, r"linger, attempt 1, .*\n +ValueError: not yet\n +Traceback")
        self.assertEqual(self.said("cancel", request), f"{request} is cancelled\n")
        self.assert_fails(self.ask("result", request), 1, "cancelled")

    def test_retry_and_trace(self):
        request = self.submit("stumble", self.folder / "cure")
        self.assert_fails(self.ask("result", request), 1, "FileNotFoundError")
        self.assertIn(f"sakia retry {request}", self.said("describe", request))
        self.write("cure", "cured")
        self.assertEqual(self.json("retry", request), {"id": request})
        self.assertEqual(self.said("result", request), "cured")
        self.assert_fails(self.ask("retry", request), 1, request)

        file = self.write("trace.json", "older " * 1000)
        timeline = self.said("trace", request, "--output", file)
        self.assertRegex(timeline, r"stumble +1 +\| *x+ *\| +FileNotFoundError.*\n.*stumble .*#")
        spans = [event for event in json.loads(file.read_text()) if event["ph"] == "X"]
        self.assertEqual([span["name"] for span in spans], ["stumble (failed)", "stumble"])
        self.assertEqual(spans[0]["args"]["request"], request)
        self.assertTrue(0 <= spans[0]["ts"] < spans[1]["ts"] < 60e6)
        self.assert_fails(self.ask("trace", request, "--output", "/dev/full"), 1, "/dev/full")

    def test_a_put_is_a_request(self):
        labels = ("--key", "k", "--group", "g", "--delay", "10ms")
        request = self.said("put", "notes", "--app", "workshop", "--text", "t", *labels).strip()
        self.assertEqual(self.said("result", request), "k/g/t")
        self.submit("mirror", "newer")
        first = self.json("requests", "--limit", 1)
        second = self.json("requests", "--limit", 1, "--before", first["next"])
        self.assertEqual(second["requests"][0]["id"], request)

    def test_users_text_never_controls_a_terminal(self):
        request = self.submit("fail", HOSTILE, "--param", f"{HOSTILE}={HOSTILE}")
        self.said("call", "workshop", "--entry", "chatter", "--text", HOSTILE)
        wait_until(lambda: "chatter: a" in self.said("logs"), "it is logged")
        views = [("result", request), ("describe", HOSTILE), ("triggers", HOSTILE)]
        for view in [("describe", request), ("trace", request), ("requests",), ("logs",)]:
            views += view, (*view, "--json")
        for view in views:
            with self.subTest(view):
                done = self.ask(*view)
                text = (done.stdout + done.stderr).decode()
                self.assertIn("[2J", text)
                self.assertNotRegex(text, CONTROL)

    def test_following_the_log_ends_with_its_reader(self):
        request = self.submit("chatter", "the only line")
        process = self.start("logs", "-f", "--request", request, env=self.server.client_env)
        self.assertIn(b"the only line", process.stdout.readline())
        process.stdout.close()
        self.assertEqual(process.wait(PATIENCE), 1)

    def test_pause_resume_and_delete(self):
        manifest = (WORKSHOP / "sakia.toml").read_text().replace('"workshop"', '"twin"')
        self.write("sakia.toml", manifest)
        (self.folder / "workshop.py").symlink_to(WORKSHOP / "workshop.py")
        version = self.json("deploy", self.folder)["version"]
        self.assertEqual(self.said("deploy", self.folder), f"deployed twin, version {version}\n")

        for subject in (("twin",), ("twin", "--trigger", "notes:note")):
            self.said("pause", *subject)
            shown = self.said("apps") + self.said("triggers", "twin")
            self.assertRegex(shown, f"twin +{version} +paused|notes:note +immediate +paused")
            request = self.json("put", "notes", "--app", "twin", "--text", "t")["id"]
            self.described(request, "sakia resume")
            self.said("resume", *subject)
            self.assertEqual(self.said("result", request), "//t")

        self.said("delete", "twin", "--trigger", "notes:note")
        self.assertRegex(self.said("triggers", "twin"), "notes:note +immediate +deleted")
        self.assertRegex(self.said("status"), f"(?s)store .* used.*twin +{version} +active")
        self.assertEqual(self.said("delete", "twin"), "deleted twin\n")
        self.assertNotIn("twin", [app["name"] for app in self.json("apps")["apps"]])

    def test_deploy_sends_the_files_that_belong_to_the_app(self):
        self.said("deploy", self.untidy_app())
        self.assertEqual(self.said("call", "a b/é"), LISTED)
        for lines, words in [*INCOMPLETE, ('source = "absent.py"', "absent.py")]:
            with self.subTest(lines):
                self.assert_fails(self.ask("deploy", self.untidy_app(lines)), 2, words)

    def test_deploy_refuses_a_servers_data_folder(self):
        app = self.untidy_app()
        self.make_data_folder("app")
        self.assert_fails(self.ask("deploy", app), 2, "data folder")

    def test_every_bundled_app_deploys_and_runs(self):
        records = b"".join(letter * 100 for letter in (b"c", b"a", b"b"))
        events = subprocess.check_output([ROOT / "apps/adstream/generate.py", "50"])
        inputs = {"wordcount": LICENSE.read_bytes(), "sort": records, "ensemble": b"0,5"}
        for name, data in inputs.items():
            with self.subTest(name):
                self.said("deploy", ROOT / "apps" / name)
                embedded = sakia("run", ROOT / "apps" / name, "--input", "-", stdin=data).stdout
                self.assertTrue(embedded)
                self.assert_prints(self.ask("call", name, "--input", "-", stdin=data), embedded)

        self.said("deploy", ROOT / "apps/adstream")
        self.said("call", "adstream", "--input", "-", stdin=events)
        self.server.request("POST", "/v1/apps/adstream/drain").expect(204)
        requests = self.json("requests", "--app", "adstream")["requests"]
        self.assertEqual({request["state"] for request in requests}, {"succeeded"})
        self.assertIn("firing", [request["kind"] for request in requests])

    def test_an_unreachable_server(self):
        address = self.closed_address()
        self.assert_fails(
            sakia("status", "--server", address), 1, address, "refused", "sakia serve"
        )

    def test_a_server_that_is_starting(self):
        done = sakia("apps", "--json", "--server", self.late_server(), "--data-dir", self.folder)
        self.assert_prints(done, b'{\n  "apps": []\n}\n')

    def test_a_data_folders_token_goes_only_straight_to_loopback(self):
        proxy, calls = self.proxy()
        self.write("sakia/token", f"\ufeff{self.server.token}\r\n".encode())
        self.record_server("sakia", self.server.port)
        env = {"http_proxy": proxy, "XDG_DATA_HOME": self.folder}
        for server in (self.server.url, f"localhost:{self.server.port}/"):
            self.assertEqual(sakia("status", "--server", server, env=env).returncode, 0)
        self.assertEqual(calls, [])

        far = ("status", "--server", "127.0.0.1.sakia.test:1")
        self.assert_fails(sakia(*far, env=env), 2, "only to a server on loopback")
        self.assert_fails(sakia(*far, "--token", "given", env=env), 2, "token from --token")
        url = "http://127.0.0.1.sakia.test:1/v1/status"
        self.assertEqual(calls, [(url, None), (url, "Bearer given")])

    def test_a_refused_token(self):
        status = ("status", "--server", self.server.url, "--data-dir", self.folder)
        self.assert_fails(sakia(*status), 2, "needs a token", self.folder / "token")
        self.write("token", "stale-secret")
        self.record_server(".", self.server.port)
        for done in (sakia(*status), sakia(*status, env={"SAKIA_TOKEN": "stale-secret"})):
            self.assert_fails(done, 2, "refused the token")
            self.assertNotIn(b"stale-secret", done.stderr)
        self.assert_fails(sakia(*status, "--token", "a\r\nb: c"), 2, "printable ASCII")

    def test_https_to_a_server_without_tls(self):
        url = self.server.url.replace("http", "https")
        self.assert_fails(self.ask("status", "--server", url), 1, "write http://")

    def test_tls_is_verified(self):
        server, certificate = self.secure_server()
        env = server.client_env
        self.assert_fails(sakia("apps", env=env), 1, "not trusted", "--ca-file")
        env["SAKIA_CA_FILE"] = certificate
        self.assertEqual(sakia("deploy", WORKSHOP, env=env).returncode, 0)
        self.assert_prints(
            sakia("call", "workshop", "--input", LICENSE, env=env), LICENSE.read_bytes()
        )
        other_name = f"https://localhost:{server.port}"
        self.assert_fails(sakia("apps", "--server", other_name, env=env), 1, "not trusted")
        self.assert_fails(
            sakia("apps", "--server", f"127.0.0.1:{server.port}", env=env), 2, "https"
        )
        self.assert_fails(sakia("apps", "--ca-file", LICENSE, env=env), 2, "certificates")

    def test_waits_ride_out_a_restart(self):
        server = self.enterContext(Server(shared=self.folder, token=None))
        place = ("--server", server.url, "--data-dir", server.data)
        server.deploy("workshop", WORKSHOP)
        large = server.submit("workshop", b"24", entry="fill")
        server.call("workshop", b"before\n" * 20, entry="chatter").expect(200)
        call = self.start(
            "call", "workshop", "--entry", "block", "--text", self.folder / "go", *place
        )
        follower = self.start("logs", "-f", "--json", "--app", "workshop", *place)
        reader = self.start("result", large, *place)

        def await_line(message):
            while json.loads(follower.stdout.readline())["message"] != message:
                pass

        await_line("before")
        self.assertEqual(reader.stdout.read(2**20), b"x" * 2**20)
        wait_until(lambda: self.running(server), "it runs")
        server.kill()
        server.start()
        server.call("workshop", b"after\n" + b"more\n" * 50, entry="chatter").expect(200)
        self.write("go", "")
        self.assertEqual((call.stdout.read(), call.wait(PATIENCE)), (b"released", 0))
        self.assertEqual((len(reader.stdout.read()), reader.wait(PATIENCE)), (23 * 2**20, 0))
        await_line("after")
