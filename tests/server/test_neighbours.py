"""One app, or one caller, cannot take a server from the others."""

import json
import socket
import sqlite3
import threading
from contextlib import closing

from server_support import Server
from support import APPS, TestCase, sakia, wait_until

TENANT = APPS / "tenant"


class Room(TestCase):
    def test_a_slow_upload_keeps_no_call_out(self):
        config = '[limits]\napp_input_size = "100KB"'
        server = self.enterContext(
            Server("--store-size", "16MiB", "--spill-quota", 0, config=config)
        )
        server.deploy("app", TENANT)
        size, first = 12_000_000, 200_000
        head = f"POST /v1/apps/app/call HTTP/1.1\r\nHost: x\r\nContent-Length: {size}\r\n"
        slow = self.enterContext(socket.create_connection(("127.0.0.1", server.port)))
        slow.sendall(f"{head}Authorization: Bearer {server.token}\r\n\r\n".encode() + bytes(first))
        for _ in range(3):
            self.assertEqual(server.call("app", bytes(8_000_000)).expect(200).body, b"8000000")
        slow.sendall(bytes(size - first))
        self.assertIn(b"200 OK", slow.recv(1000))

    def test_an_app_that_fills_the_store_leaves_room_for_others(self):
        server = self.enterContext(Server("--store-size", "8MiB", "--spill-quota", "8MiB"))
        server.deploy("greedy", TENANT)
        requests = [server.submit("greedy", b"100000", entry="hold") for _ in range(180)]

        def failed():
            return server.get("/v1/requests", state="failed")["requests"]

        wait_until(failed, "the store is full")
        self.assertIn("store full", failed()[0]["error"])
        wait_until(
            lambda: (
                not any(server.get("/v1/status")["invocations"][k] for k in ("queued", "running"))
            ),
            "all have run",
        )
        store = server.get("/v1/status")["store"]
        self.assertGreater(
            store["used_bytes"] + store["spilled_bytes"], 15_000_000, "alone, it takes all"
        )
        server.deploy("modest", TENANT)
        self.assertEqual(server.call("modest", bytes(1_000_000)).expect(200).body, b"1000000")
        self.assertIn(b"this app's share", server.call("greedy", bytes(1_000_000)).expect(429).body)
        self.assertEqual(server.get(f"/v1/requests/{requests[0]}")["state"], "running")

    def test_an_app_that_fills_its_collections_leaves_room_for_others(self):
        server = self.enterContext(Server("--store-size", "2MiB"))
        server.deploy("greedy", TENANT)
        answers = [server.call("greedy", str(key), entry="grow") for key in range(25)]
        self.assertIn(b"raise --store-size", answers[-1].expect(500).body)
        server.deploy("modest", TENANT)
        self.assertEqual(server.call("modest", entry="count").expect(200).body, b"1")

    def test_erased_keys_take_no_room(self):
        server = self.enterContext(Server("--store-size", "1MiB"))
        server.deploy("app", TENANT)
        for generation in range(40):
            server.call("app", str(generation), entry="replace").expect(200)
        server.kill()
        with closing(sqlite3.connect(server.data / "objects.sqlite")) as database:
            (stored,) = database.execute("SELECT count(*) FROM pieces").fetchone()
        self.assertLessEqual(stored, 200)
        server.start()
        server.call("app", "40", entry="replace").expect(200)
        self.assertEqual(server.get("/v1/apps/app")["collections"][0]["keys"], 100)

    def test_erased_keys_take_no_room_under_run(self):
        data = ("--data-dir", self.folder, "--store-size", "1MiB")
        for generation in range(10):
            done = sakia("run", TENANT, "--entry", "replace", "--text", generation, *data)
            self.assert_prints(done, b"")


def lines_of(rows):
    return "".join(json.dumps({"key": key, "value": value}) + "\n" for key, value in rows).encode()


class WholeCollections(TestCase):
    def test_an_export_is_of_one_moment(self):
        server = self.enterContext(Server())
        server.deploy("app", TENANT)
        path = "/v1/apps/app/collections/accounts"
        server.request("POST", path, lines_of((f"m{i}", "v") for i in range(3000))).expect(204)
        server.call("app", "0", entry="move").expect(200)
        is_done = threading.Event()

        def keep_moving():
            for number in range(1, 10**9):
                if is_done.is_set():
                    return
                server.call("app", str(number), entry="move").expect(200)

        mover = threading.Thread(target=keep_moving)
        mover.start()
        self.addCleanup(mover.join)
        self.addCleanup(is_done.set)
        seen = set()
        for _ in range(3):
            for text in (
                sakia("export", "app", "accounts", env=server.client_env).stdout,
                server.request("GET", path).expect(200).body,
            ):
                rows = [json.loads(line) for line in text.splitlines()]
                self.assertEqual(len(rows), 3002)
                self.assertEqual(rows, sorted(rows, key=lambda row: row["key"]))
                self.assertEqual(rows[0]["value"], rows[-1]["value"])
                seen.add(rows[0]["value"])
        self.assertGreater(len(seen), 1, "it was written meanwhile")

    def test_an_import_that_does_not_fit_writes_nothing(self):
        server = self.enterContext(Server("--store-size", "6MiB"))
        server.deploy("app", TENANT)
        rows = lines_of((str(number), "x" * 1_000_000) for number in range(14))
        for collection in ("rows", "accounts"):
            done = sakia("import", "app", collection, "-", stdin=rows, env=server.client_env)
            self.assertIn(b"none was written", done.stderr)
            self.assert_prints(sakia("export", "app", collection, env=server.client_env), b"")
