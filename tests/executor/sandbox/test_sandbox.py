"""Each limit of the sandbox, on files and servers that the test sets up, beside a neighbour."""

import ast
import subprocess
import textwrap
from pathlib import Path

from edge_support import Crowd, edge_server, origin, route_app
from server_support import Server
from support import APPS, SAKIA, TestCase, environment, sakia, wait_until

NEIGHBOUR = "import sakia\n@sakia.function\ndef serve(ctx):\n    ctx.reply('fine')\n"
INMATE = {file.name: file.read_text() for file in (APPS / "inmate").glob("*.*")}


def inmate(name, top=""):
    return INMATE | {
        "sakia.toml": f"{top}\n" + INMATE["sakia.toml"].replace('"inmate"', f'"{name}"')
    }


def evaluate(server, code, app="inmate"):
    return ast.literal_eval(server.call(app, textwrap.dedent(code)).expect(200).body.decode())


class Guards(TestCase):
    @classmethod
    def setUpClass(cls):
        config = '[sandbox]\nnetwork = ["trusted"]\nloopback = ["*"]\nmemory = "1GiB"\n'
        cls.server = cls.enterClassContext(
            edge_server(config=config, token=None, env={"SECRET": "1"})
        )
        cls.server.deploy("inmate", INMATE)
        cls.server.deploy("neighbour", route_app("neighbour", "a.py", NEIGHBOUR, "/"))
        cls.crowd = cls.enterClassContext(Crowd(cls.server, "/", visitors=1))

    def tearDown(self):
        self.crowd.await_more(b"fine")
        self.assertEqual(self.crowd.statuses(), {200})
        self.assertEqual(self.evaluate("result = 1 + 1"), 2)

    def evaluate(self, code, app="inmate"):
        return evaluate(self.server, code, app)

    def failure_of(self, code):
        return self.server.call("inmate", textwrap.dedent(code)).expect(500).json()["detail"]

    def test_it_sees_no_file_of_the_server_or_of_another_app(self):
        data = self.server.data
        others = [*data.glob("versions/*/*/a.py"), self.write("private", "x"), data / "token"]
        others += [data / "objects.sqlite", self.server.folder / "server.toml"]
        self.assertEqual(len(others), 6)
        for file in others:
            file.read_bytes()
            self.assertEqual(self.evaluate(f"open({str(file)!r})"), "ENOENT", file)

    def test_its_code_and_runtime_are_read_only(self):
        self.assertEqual(self.evaluate("result = open('inmate.py').read()"), INMATE["inmate.py"])
        for place in ("'inmate.py'", "'new'", "'/new'", "os.__file__ + '.new'"):
            self.assertIn(self.evaluate(f"open({place}, 'a')"), ("EROFS", "EACCES"), place)
        self.assertTrue(self.evaluate("result = os.statvfs('.').f_flag & os.ST_RDONLY"))

    def test_its_tmp_is_its_own_and_has_a_limit(self):
        self.server.deploy("twin", inmate("twin"))
        file = f"/tmp/{self.folder.name}-file"
        self.assertEqual(self.evaluate(f"result = open({file!r}, 'w').write('mine')"), 4)
        self.assertEqual(self.evaluate(f"result = open({file!r}).read()"), "mine")
        self.assertEqual(self.evaluate(f"open({file!r})", "twin"), "ENOENT")
        self.assertFalse(Path(file).exists())
        fill = "with open(os.open('/tmp', os.O_TMPFILE | os.O_RDWR), 'wb', 0) as file:\n"
        self.assertEqual(self.evaluate(fill + "  while file.write(bytes(2**20)): pass"), "ENOSPC")

    def test_it_has_only_its_declared_environment(self):
        self.assertEqual(
            self.evaluate("result = open('/proc/self/environ').read()"), "DECLARED=yes\0"
        )

    def test_it_sees_only_its_own_processes_and_store(self):
        names = self.evaluate("""
            pids = filter(str.isdigit, os.listdir('/proc'))
            result = {open(f'/proc/{pid}/comm').read().strip() for pid in pids}""")
        self.assertEqual(names, {"sakia-launcher", "sakia-zygote", "sakia-executor"})
        self.assertEqual(self.evaluate(f"os.kill({self.server.process.pid}, 0)"), "ESRCH")

        self.server.deploy("twin", inmate("twin"))
        look = """
            ctx.create(10_000)
            mapped = [line.split() for line in open('/proc/self/maps') if 'sakia-store' in line]
            result = {fields[4] for fields in mapped}"""
        own, other = self.evaluate(look), self.evaluate(look, "twin")
        self.assertEqual((len(own), len(other), len(own | other)), (1, 1, 2))

    def test_it_has_no_privileges_and_only_ordinary_system_calls(self):
        status = self.evaluate("result = open('/proc/self/status').read()")
        for line in ("CapEff:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
            self.assertIn(line, status)
        for call in ("unshare(0)", "memfd_create(b'a', 0)"):
            code = f"result = ctypes.CDLL(None, use_errno=True).{call}, ctypes.get_errno()"
            self.assertEqual(self.evaluate(code), (-1, 38), call)
        self.assertEqual(self.evaluate("mmap.mmap(-1, 2**20)"), "ENOSYS")

    def test_it_has_a_network_only_if_it_asks_and_is_allowed(self):
        outside = self.enterContext(origin())
        connect = (
            f"socket.create_connection(('localhost', {outside.server_port})); result = 'reached'"
        )
        self.assertEqual(self.evaluate(connect), "ECONNREFUSED")
        self.server.deploy("trusted", inmate("trusted"))
        self.assertEqual(self.evaluate(connect, "trusted"), "ECONNREFUSED")
        self.server.deploy("trusted", inmate("trusted", "network = true"))
        self.assertEqual(self.evaluate(connect, "trusted"), "reached")
        refused = self.server.upload("other", inmate("other", "network = true")).expect(400)
        self.assertRegex(refused.json()["detail"], "sakia.toml:1: .* sandbox.network")

    def test_memory_is_limited_over_all_its_processes(self):
        self.assertEqual(self.evaluate("result = len(b'x' * 50_000_000)"), 50_000_000)
        cause = self.failure_of("kept = b'x' * 200_000_000; time.sleep(60)")
        self.assertIn("passed the limit of 128 MiB of memory", cause)
        ended = self.evaluate("""
            children = []
            for _ in range(4):
                children.append(os.fork())
                if children[-1] == 0:
                    kept = b'x' * 40_000_000
                    time.sleep(60)
            result = os.wait()[1]
            for child in children:
                os.system(f'kill -9 {child} 2>/dev/null')""")
        self.assertEqual(ended, 9)

    def test_cpu_time_is_limited_and_waiting_is_free(self):
        self.assertIsNone(self.evaluate("time.sleep(0.8)"))
        for burn in ("while True: pass", "subprocess.run(['sh', '-c', 'while :; do :; done'])"):
            self.assertIn("used more than 500ms of CPU time", self.failure_of(burn))

    def test_processes_and_threads_are_limited(self):
        count = self.evaluate("""
            release, result = threading.Event(), 0
            try:
                while result < 100:
                    threading.Thread(target=release.wait).start()
                    result += 1
            except RuntimeError:
                pass
            release.set()""")
        self.assertIn(count, range(5, 20))

    def test_it_cannot_ask_for_more_than_the_server_gives(self):
        greedy = INMATE | {"sakia.toml": INMATE["sakia.toml"].replace("128MiB", "2GiB")}
        self.assertIn(
            "sandbox.memory", self.server.upload("inmate", greedy).expect(400).json()["detail"]
        )
        outside = inmate("inmate", f'python = "{self.folder}/bin/python3"')
        self.assertIn(
            "sandbox.read_only", self.server.upload("inmate", outside).expect(400).json()["detail"]
        )

    def test_the_compiler_is_confined_too(self):
        token = self.server.data / "token"
        refused = self.server.upload("a", route_app("a", "a.cpp", f'#include "{token}"\n', "/a"))
        self.assertIn("No such file", refused.expect(400).json()["detail"])
        self.assertNotIn(self.server.token, refused.body.decode())


class Settings(TestCase):
    def test_an_operator_shows_folders_but_never_the_data_folder(self):
        self.folder.chmod(0o755)
        shown = self.write("shown/file", "text").parent
        (shared := self.folder / "shared").mkdir()
        shared.chmod(0o777)
        config = f'[sandbox]\nread_only = "{shown}"\nwritable = "{shared}"\n'
        server = Server(config=config, token=None)
        server.data = shown / "data"
        self.enterContext(server).deploy("inmate", INMATE)
        self.assertEqual(evaluate(server, f"result = open('{shown}/file').read()"), "text")
        self.assertEqual(evaluate(server, f"result = os.listdir('{server.data}')"), ["versions"])
        self.assertEqual(evaluate(server, f"open('{shown}/new', 'w')"), "EROFS")
        evaluate(server, f"open('{shared}/new', 'w').write('made')")
        self.assertEqual((shared / "new").read_text(), "made")

    def test_no_process_outlives_a_killed_server(self):
        server = self.enterContext(Server())
        server.deploy("inmate", INMATE)
        space = evaluate(
            server,
            """
            subprocess.Popen(['sleep', '600'], start_new_session=True)
            result = os.readlink('/proc/self/ns/pid')""",
        )

        def inmates():
            listed = subprocess.check_output(["ps", "-eo", "pidns=,stat="], text=True).splitlines()
            return [line for line in listed if f"[{line.split()[0]}]" in space and "Z" not in line]

        self.assertEqual(len(inmates()), 4)
        server.kill()
        wait_until(lambda: not inmates(), "all have ended", 30)

    def test_where_namespaces_are_forbidden_it_must_be_turned_off(self):
        # The limit is that of a new user namespace, and not the machine's.
        forbid = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'
        serve = [SAKIA, "serve", "--listen", "127.0.0.1:0", "--data-dir", self.folder]
        command = ["unshare", "--map-root-user", "sh", "-c", forbid, "sh", *serve]
        done = subprocess.run(
            command, env=environment({"SAKIA_SANDBOX": ""}), capture_output=True, timeout=60
        )
        self.assert_fails(done, 2, "allows no sandbox", "SAKIA_SANDBOX=off")
        self.assert_fails(sakia(*serve[1:], env={"SAKIA_SANDBOX": "no"}), 2, "write on or off")
        unconfined = self.enterContext(Server(env={"SAKIA_SANDBOX": "off"}))
        self.assertIn("SAKIA_SANDBOX is off", unconfined.log())
