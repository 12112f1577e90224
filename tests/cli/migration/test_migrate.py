"""`sakia cluster migrate`, on what the first release stored in Redis."""

import shutil
import struct

import msgpack
import sample_apps
from cluster_process import PASSWORD
from move_support import MoveTest, gate_to
from release_cluster import IDS, Redis, load_etcd
from support import sakia

MIGRATE = ("cluster", "migrate")
PIECES, OBJECTS = 1, 2


def text(data):
    return struct.pack(">I", len(data)) + data


def change(kind, table, first, second=b""):
    """As in cli/cluster/redis/format.hpp."""
    return kind + bytes([table]) + text(first) + text(second)


def stock_row(key, value):
    row = msgpack.packb([1, [[0, 0], value]])
    return change(b"p", PIECES, b"cshop\0stock\0" + key, b"v" + row)


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


class Migrate(MoveTest):
    def released_cluster(self, secure=False):
        cluster = self.empty_cluster(secure)
        redis = Redis(cluster)
        self.addCleanup(redis.kill)
        redis.start()
        redis.load()
        load_etcd(cluster.etcd)
        return cluster, redis

    def test_all_that_the_release_stored_goes_on(self):
        cluster, redis = self.released_cluster(secure=True)
        a, b = cluster.nodes
        login = {"address": redis.address, "user": "sakia", "tls": cluster.certificates}
        wrong = self.config_of(a, redis=login | {"password": "wrong"})
        self.assert_fails(sakia(*MIGRATE, *wrong), 1, "check the user and the password")
        config = self.config_of(a, redis=login | {"password": PASSWORD})
        for _ in range(2):
            self.assert_says(sakia(*MIGRATE, *config), "migrated 3 apps")
        with redis.client() as client:
            self.assertEqual(client.ask("ACL", "LOG")[1:], [], "only the wrong login was refused")

        a.start()
        b.start()
        alive = self.start(*MIGRATE, *config)
        sample_apps.check(self, b, IDS)
        self.assertIn(b"is alive; stop all nodes", alive.communicate()[1])
        for node in (a, b):
            self.assertEqual(node.drain(), 0)
        self.assert_fails(sakia(*MIGRATE, *config), 1, "has already run")
        a.start()
        self.assertEqual(a.call("shop", "di").expect(200).body, b"6 left")

    def test_after_a_kill_it_starts_over_and_takes_only_the_batches_that_count(self):
        cluster, redis = self.released_cluster()
        a = cluster.nodes[0]
        with gate_to(redis, b"shop:objects-order") as gate:
            self.kill_at(gate, *MIGRATE, *self.config_of(a, redis=gate.address))
        self.assert_refuses_to_start(a, "sakia cluster migrate")

        run = b"0123456789abcdef" + struct.pack(">QQ", 7, 3)
        name = b"".join(map(text, (b"shop", b"files", b"empty")))
        log = [
            stock_row(b"lost", b"1") + change(b"r", PIECES, b"cshop\0stock\0", b"cshop\0stock\1"),
            stock_row(b"lamps", b"5") + change(b"e", PIECES, b"cshop\0seen\0ada"),
            change(b"p", OBJECTS, name, b"c" + run + text(b"logged") + bytes(9)),
        ]
        with redis.client() as client:
            client.ask("RPUSH", "sakia:apps:shop:log", *log)
            client.ask("RPUSH", "sakia:apps:shop:staged", stock_row(b"staged", b"1"))
            config = self.config_of(a, redis=redis.address)
            lacks_chunk = sakia(*MIGRATE, *config)
            self.assertEqual(lacks_chunk.returncode, 1)
            self.assertIn(b'"shop": its data in Redis is damaged', lacks_chunk.stderr)
            client.ask("HSET", "sakia:apps:shop:chunks", "0123456789abcdef7", "new")
            before = client.dump()
            self.assert_says(sakia(*MIGRATE, *config), "migrated 3 apps")
            self.assertEqual(client.dump(), before)

        a.start()
        self.assertEqual(sample_apps.rows_of(a, "shop", "stock"), {"lamps": "5"})
        self.assertEqual(sample_apps.rows_of(a, "shop", "seen"), {})
        self.assertEqual(a.call("shop", "empty", entry="fetch").body, b"logged|None|new")
        self.assertEqual(a.result(IDS["ada"]).expect(200).body, b"9 left")

    def test_it_refuses_the_stores_of_another_cluster(self):
        cluster, redis = self.released_cluster()
        a = cluster.nodes[0]
        self.assert_fails(sakia(*MIGRATE), 2, "--config")
        self.assert_fails(sakia(*MIGRATE, *self.config_of(a)), 2, "redis")
        config = self.config_of(a, redis=redis.address)
        with redis.client() as client:
            client.ask("HSET", "sakia:apps:gone:meta", "epoch", "00000000000000900000")
            self.assert_fails(sakia(*MIGRATE, *config), 1, "900000", "cluster's own etcd")
            client.ask("FLUSHALL")
        self.assert_fails(sakia(*MIGRATE, *config), 1, "Redis has nothing of it")

    def test_cluster_up_migrates_its_folder_once(self):
        cluster, redis = self.released_cluster()
        data = self.folder / "data"
        with redis.client() as client:
            client.ask("PING")  # By its answer, all is in the file.
        for store in (redis, cluster.etcd):
            store.kill()
            shutil.copytree(store.folder, data / "cluster" / store.name)
        [torn] = (data / "cluster/redis/appendonlydir").glob("*.incr.aof")
        with torn.open("ab") as file:
            file.write(b"*1\r\n$5\r\nMULTI\r\n*1\r\n$8\r\nFLUSHALL\r\n*2\r\n$3\r\nDE")
        before = files_in(data / "cluster/redis")

        first = self.cluster_up(data)
        self.assertIn("migrated 3 apps", first.log())
        sample_apps.check(self, first, IDS)
        self.assertEqual(first.stop(), 0)
        again = self.cluster_up(data)
        self.assertNotIn("migrated", again.log())
        self.assertEqual(again.call("shop", "di").expect(200).body, b"6 left")
        self.assertEqual(files_in(data / "cluster/redis"), before)
        self.assertFalse((data / "cluster/redis-copy").exists())
