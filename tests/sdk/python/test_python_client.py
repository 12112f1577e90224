"""The Python package as a client."""

import io
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from unittest import mock

from client_support import INCOMPLETE, LICENSE, LISTED, WORKSHOP, ClientCase
from server_support import Server
from support import APPS, PATIENCE, ROOT, wait_until
from support import sakia as command

sys.path.insert(0, str(ROOT / "sdk/python"))
import sakia
from sakia import Input

DEBIAN = "/usr/bin/python3"  # It has setuptools and wheel.
ENV = {"PYTHONPATH": str(ROOT / "sdk/python"), "PYTHONDONTWRITEBYTECODE": "1"}


class Client(ClientCase):
    def setUp(self):
        super().setUp()
        self.client = self.enterContext(sakia.Client(self.server.url, token=self.server.token))
        self.app = self.client.app("workshop")

    def succeed(self, *arguments, env=ENV):
        env = os.environ | self.server.client_env | env
        done = subprocess.run(arguments, capture_output=True, env=env, cwd=self.folder)
        self.assertEqual(done.returncode, 0, done.stderr.decode())
        return done.stdout

    def test_the_wheel_counts_words_outside_the_checkout(self):
        source = shutil.copytree(ROOT / "sdk/python", self.folder / "source")
        pip, offline = (DEBIAN, "-m", "pip"), ("--quiet", "--no-index", "--no-deps")
        self.succeed(*pip, "wheel", *offline, "--no-build-isolation", source, env={})
        shutil.rmtree(source)
        self.succeed(DEBIAN, "-m", "venv", "--without-pip", "venv", env={})
        python = self.folder / "venv/bin/python"
        self.succeed(
            *pip, "--python", python, "install", *offline, *self.folder.glob("*.whl"), env={}
        )
        self.assertEqual(len(list(self.folder.glob("venv/lib/*/*/sakia/py.typed"))), 1)

        long = self.write("long.txt", b"abcdefg " * 131_000 + b"x" * 1000 + b" Tail")
        texts = ("--input", LICENSE, "--input", long)
        counts = command("run", ROOT / "apps/wordcount", *texts).stdout
        self.assertIn(b"abcdefg\t131000\n", counts)
        example = shutil.copy(ROOT / "examples/python_wordcount/wordcount.py", self.folder)
        self.assertEqual(self.succeed(python, "-I", example, LICENSE, long, env={}), counts)
        script = (
            "import sakia, sys, pathlib; app, *texts = map(pathlib.Path, sys.argv[1:]);"
            "print(sakia.Client().deploy(app).call(*texts).text(), end='')"
        )
        arguments = ("-I", "-c", script, ROOT / "apps/wordcount", LICENSE, long)
        self.assertEqual(self.succeed(python, *arguments, env={}), counts)

    def test_functions_do_not_pay_for_the_client(self):
        script = "import sys, sakia; print(*sys.modules)"
        loaded = self.succeed(sys.executable, "-S", "-c", script).decode().split()
        self.assertEqual({"sakia._client", "ssl", "socket", "json"} & set(loaded), set())

    def test_every_kind_of_input(self):
        file = self.write("z.bin", bytes(range(256)) * 2000)
        reader, writer = os.pipe()
        os.write(writer, b"pipe,")
        os.close(writer)
        with os.fdopen(reader, "rb") as pipe, file.open("rb") as tail:
            tail.seek(-3, os.SEEK_END)
            inputs = (
                "é\udcff,",
                b"\0,",
                memoryview(b"1x2x")[::2],
                "",
                io.BytesIO(b"io,"),
                pipe,
                tail,
            )
            result = self.app.call(file, *inputs)
        self.assertEqual(
            result.bytes(), b"\xc3\xa9\xff,\0,12io,pipe,\xfd\xfe\xff" + file.read_bytes()
        )
        self.assertEqual(result.replies()[-1].key(), "z.bin")
        self.assertEqual(self.app.call().replies(), [])
        self.assertEqual(self.app.call(Input.value({"a": [1]})).value(), {"a": [1]})
        self.assertEqual(self.app.call(result.replies()[0].slice(0, 2)).text(), "é")
        for wrong in (7, ["a"], self.folder / "absent", io.StringIO("a")):
            with self.subTest(wrong), self.assertRaises(sakia.UsageError):
                self.app.call(wrong)

    def test_labels_and_params(self):
        time = datetime(1969, 1, 1, tzinfo=UTC)
        result = self.app.call(Input("2", key="k" * 300, group=b"\xff", event_time=time), "1")
        labels = [(r.text(), r.key(), r.group(), r.event_time()) for r in result.replies()]
        self.assertEqual(labels, [("1", "", "", None), ("2", "k" * 300, "\udcff", time)])
        self.assertRaisesRegex(sakia.Error, "gave 2", result.value)
        params = {"a &": "%é= +\udcff"}
        self.assertEqual(self.app.call("a &", entry="param", params=params).text(), params["a &"])
        named = self.app.call(entry="name")
        self.assertEqual(named.text(), named.request_id)

    def test_large_inputs_and_results_are_streamed(self):
        with (self.folder / "in").open("wb") as file:
            file.truncate(64 * 2**20)
        script = """if True:
            import pathlib, re, sakia
            sakia.Client().app("workshop").call(pathlib.Path("in")).write_to(open("out", "wb"))
            print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        """
        self.assertLess(int(self.succeed(sys.executable, "-c", script)) / 1024, 60)
        self.assertEqual((self.folder / "out").stat().st_size, 64 * 2**20)
        once = os.urandom(9 * 2**20)
        self.assertTrue(self.app.call(io.BytesIO(once)).bytes() == once)

    def test_failures(self):
        with self.assertRaises(sakia.RequestError) as failure:
            self.app.call("oops", entry="fail")
        self.assertRegex(str(failure.exception), r'(?s)ValueError: oops.*workshop.py", line \d+')
        self.assertEqual(failure.exception.state, "failed")
        attempts = self.client.request(failure.exception.request_id).describe()["attempts"]
        self.assertEqual([attempt["attempt"] for attempt in attempts], [1, 2])
        with self.assertRaises(sakia.RequestError) as failure:
            self.app.call("absent", entry="block", timeout=0.05)
        self.assertEqual(failure.exception.state, "timed_out")
        self.assertRaisesRegex(sakia.UsageError, "mirror", self.app.call, entry="mirrr")
        self.assertRaisesRegex(
            sakia.UsageError, "absent", self.client.app("absent").call, bytes(2**25)
        )
        self.assertRaises(sakia.UsageError, self.client.request("absent").result)

    def test_submit_wait_cancel_and_retry(self):
        go, key = str(self.folder / "go"), self.folder.name
        request = self.app.submit(go, entry="block", idempotency_key=key)
        self.assertEqual(self.app.submit(go, entry="block", idempotency_key=key).id, request.id)
        self.assertRaises(sakia.UsageError, self.app.submit, "other", idempotency_key=key)
        self.assertFalse(request.wait(0) or request.wait(0.02) or self.app.drain(0.02))
        self.assertTrue(request.cancel() and request.wait())
        with self.assertRaises(sakia.RequestError) as failure:
            request.result()
        self.assertEqual(failure.exception.state, "cancelled")
        self.write("go", "")
        request.retry(timeout=timedelta(minutes=1))
        self.assertEqual(request.result().text(), "released")
        self.assertFalse(request.cancel())
        self.assertRaises(sakia.Error, request.retry)

    def test_ctrl_c_cancels_a_call(self):
        script = "import sakia; sakia.Client().app('workshop').call('absent', entry='block')"
        env = os.environ | self.server.client_env | ENV
        with subprocess.Popen(
            [sys.executable, "-c", script], env=env, stderr=subprocess.PIPE
        ) as caller:
            wait_until(self.running, "it runs")
            [request] = self.running()
            caller.send_signal(signal.SIGINT)
            self.assertIn(b"KeyboardInterrupt", caller.communicate(timeout=PATIENCE)[1])
        self.assertEqual(self.client.request(request).describe()["state"], "cancelled")

    def test_threads_and_forks_share_a_client(self):
        texts = [str(n) for n in range(120)]
        with ThreadPoolExecutor(8) as pool:
            self.assertEqual(list(pool.map(lambda text: self.app.call(text).text(), texts)), texts)
        listed = [request["id"] for request in self.client.requests(state="succeeded")]
        self.assertGreaterEqual(len(set(listed)), 120)
        self.assertEqual(len(set(listed)), len(listed))
        script = """if True:
            import os, sakia
            app = sakia.Client().app("workshop")
            app.call()
            child = os.fork()
            assert all(app.call(f"{child} {n}").text() == f"{child} {n}" for n in range(20))
            assert not child or os.waitpid(child, 0)[1] == 0
        """
        self.succeed(sys.executable, "-c", script)

    def test_a_workflow_with_a_collection(self):
        flow = sakia.Workflow("listing", source=APPS / "register/register.py")
        flow.collection("order", consistency="strong", ttl=3600)
        flow.function("append", writes="order")
        flow.function("read", reads=["order"])
        app = self.client.deploy(flow)
        app.call(params={"tag": "first"})
        self.assertIn('"last": ["first"]', app.call(entry="read").text())

    def test_a_workflow_with_buckets_and_controls(self):
        flow = sakia.Workflow(
            '"odd" \\ name', source=WORKSHOP / "workshop.py", env={"a.b": "\x7f😀"}
        )
        flow.function("order", sends="parts", timeout=timedelta(seconds=30), backoff=0.5)
        for name in ("ship", "note", "record"):
            flow.function(name)
        flow.bucket("parts", external=True)
        flow.bucket("notes", external=False)
        flow.bucket("batch", external=False)
        flow.trigger("parts", "by_set", keys=("order", "approval"), run="ship")
        flow.trigger("notes", "immediate", run="note")
        flow.trigger("batch", "by_batch_size", size=9, linger=timedelta(hours=1), run="record")
        app = self.client.deploy(flow)

        order = app.submit("pizza")
        order.put("parts", Input("granted", key="approval"))
        self.assertEqual(order.result().text(), "pizza granted")
        app.put("batch", str(self.folder / "recorded"), delay="1ms")
        self.assertTrue(app.drain())
        self.assertTrue((self.folder / "recorded").exists())

        for trigger in (None, "notes:note"):
            app.pause(trigger=trigger)
            note = app.put("notes", Input("t", key="k"))
            self.assertFalse(note.wait(0.05))
            app.resume(trigger=trigger)
            self.assertEqual(note.result().text(), "k//t")
        app.delete(trigger="notes:note")
        self.assertEqual([t["state"] for t in app.triggers()], ["active", "deleted", "active"])
        self.assertEqual(app.describe()["entry"], "order")
        self.assertIn(app.name, [one["name"] for one in self.client.apps()])
        app.delete()
        self.assertNotIn(app.name, [one["name"] for one in self.client.status()["apps"]])

    def test_a_workflow_that_cannot_be_deployed(self):
        flow = sakia.Workflow("wrong", source=WORKSHOP / "workshop.py")
        self.assertRaisesRegex(
            sakia.UsageError, "top level", flow.function, sakia.function(lambda _: 0)
        )
        flow.function("mirror", sends=["a"])
        flow.trigger("a", "imediate", run="mirror")
        self.assertRaisesRegex(sakia.UsageError, '"immediate"', self.client.deploy, flow)

        script = f"""
            import sakia

            @sakia.function
            def f(ctx): ...

            flow = sakia.Workflow("unguarded")
            flow.function(f)
            try:
                sakia.Client({self.server.url!r}, token={self.server.token!r}).deploy(flow)
            except sakia.UsageError as error:
                print(error)
                assert __name__ == "__main__", error
        """
        self.assertIn(b"without end", self.succeed(sys.executable, self.write("script.py", script)))

    def test_deploy_sends_the_files_that_belong_to_the_app(self):
        app = self.client.deploy(self.untidy_app())
        self.assertEqual(app.call().text(), LISTED)
        same = command("deploy", self.folder / "app", env=self.server.client_env)
        self.assertIn(app.describe()["version"], same.stdout.decode())
        self.assertEqual(len(app.describe()["versions"]), 1)

        flow = sakia.Workflow("in a folder", folder=self.folder / "app", source="app.py")
        flow.function("files")
        self.assertEqual(self.client.deploy(flow).call().text(), LISTED)
        for lines, words in [*INCOMPLETE, ("source = ", "sakia.toml: not valid TOML")]:
            with self.subTest(lines), self.assertRaisesRegex(sakia.UsageError, words):
                self.client.deploy(self.untidy_app(lines))

    def test_deploy_refuses_a_servers_data_folder(self):
        app = self.untidy_app()
        self.make_data_folder("app")
        self.assertRaisesRegex(sakia.UsageError, "data folder", self.client.deploy, app)

    def test_logs(self):
        request = self.app.call("a line", entry="chatter").request_id
        wait_until(lambda: self.client.logs(request=request), "it is logged")
        self.assertEqual(self.client.logs(request=request)[0]["message"], "a line")

    def test_an_unreachable_server_and_wrong_options(self):
        address = self.closed_address()
        self.assertRaisesRegex(sakia.Error, f"{address}.*sakia serve", sakia.Client(address).status)
        for server in ("ftp://127.0.0.1", "127.0.0.1:port", "http://a:secret@127.0.0.1", "a b"):
            with self.subTest(server), self.assertRaises(sakia.UsageError) as refusal:
                sakia.Client(server)
            self.assertNotIn("secret", str(refusal.exception))
        self.assertRaisesRegex(sakia.UsageError, "ASCII", sakia.Client, address, token="a\r\nb: c")

    def test_a_token_as_windows_saves_it(self):
        with sakia.Client(self.server.url, token=f"\ufeff{self.server.token}\r\n") as client:
            self.assertIn("store", client.status())

    def test_a_server_that_is_starting(self):
        self.assertEqual(sakia.Client(self.late_server(), data_dir=self.folder).apps(), [])

    def test_a_data_folders_token_goes_only_straight_to_loopback(self):
        proxy, calls = self.proxy()
        self.enterContext(
            mock.patch.dict(os.environ, http_proxy=proxy, XDG_DATA_HOME=str(self.folder))
        )
        near = self.enterContext(sakia.Client(f"localhost:{self.server.port}/"))
        self.assertRaisesRegex(sakia.UsageError, "needs a token.*sakia/token", near.status)
        self.write("sakia/token", "stale")
        self.record_server("sakia", self.server.port)
        self.assertRaisesRegex(sakia.UsageError, "refused the token in", near.status)
        self.write("sakia/token", f"\ufeff{self.server.token}\r\n".encode())
        self.assertIn("store", near.status())
        self.assertEqual(calls, [])

        far = "127.0.0.1.sakia.test:1"
        self.assertRaisesRegex(
            sakia.UsageError, "only to a server on loopback", sakia.Client(far).status
        )
        self.assertRaisesRegex(sakia.UsageError, "refused", sakia.Client(far, token="given").status)
        url = f"http://{far}/v1/status"
        self.assertEqual(calls, [(url, None), (url, "Bearer given")])

    def test_https_to_a_server_without_tls(self):
        client = sakia.Client(self.server.url.replace("http", "https"))
        self.assertRaisesRegex(sakia.Error, "write http://", client.status)

    def test_tls_is_verified(self):
        server, certificate = self.secure_server()

        def client(url, **options):
            return self.enterContext(sakia.Client(url, token=server.token, **options))

        self.assertRaisesRegex(sakia.Error, "not trusted.*ca_file", client(server.url).apps)
        app = client(server.url, ca_file=certificate).deploy(WORKSHOP)
        self.assertEqual(app.call(LICENSE).bytes(), LICENSE.read_bytes())
        other_name = client(f"https://localhost:{server.port}", ca_file=certificate)
        self.assertRaisesRegex(sakia.Error, "not trusted", other_name.apps)
        self.assertRaisesRegex(sakia.Error, "https", client(f"127.0.0.1:{server.port}").apps)
        self.assertRaisesRegex(
            sakia.UsageError, "certificates", client, server.url, ca_file=LICENSE
        )

    def test_calls_ride_out_restarts_and_count_once(self):
        server = self.enterContext(Server(shared=self.folder, token=None))
        client = self.enterContext(sakia.Client(server.url, data_dir=server.data))
        hasty = self.enterContext(sakia.Client(server.url, data_dir=server.data, patience=0.1))
        app, done, results = client.deploy(WORKSHOP), threading.Event(), []

        def keep_calling(name):
            while not done.is_set():
                text = f"{name} {len(results)}"
                results.append(result := app.call(io.BytesIO(text.encode())))
                self.assertEqual(result.text(), text)

        with ThreadPoolExecutor() as pool:
            try:
                waiter = pool.submit(app.call, str(self.folder / "go"), entry="block")
                callers = [pool.submit(keep_calling, name) for name in "abcd"]
                for how in (signal.SIGKILL, signal.SIGKILL, None):
                    enough = len(results) + 20
                    wait_until(lambda: len(results) > enough, "calls go on", 30)  # noqa: B023
                    if how:
                        hasty.status()
                        server.stop(how)
                        self.assertRaisesRegex(sakia.Error, "tried for 0.1 s", hasty.status)
                        server.start()
            finally:
                done.set()
                self.write("go", "")
        for caller in callers:
            caller.result()
        self.assertEqual(waiter.result().text(), "released")
        ours = sorted(result.request_id for result in [*results, waiter.result()])
        self.assertEqual(sorted(request["id"] for request in client.requests()), ours)
