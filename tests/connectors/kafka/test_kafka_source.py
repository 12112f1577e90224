"""The Kafka source, on librdkafka's mock cluster."""

import json

import kafka_support as kafka
from server_support import Server
from sink_support import words_of
from support import TestCase, sakia, wait_until

CODE = """
import sakia

@sakia.function
def take(ctx):
    for message in ctx.inputs():
        ctx.send("out", message.text()[:20] + "\\n")

@sakia.function
def show(ctx):
    for message in ctx.inputs():
        ctx.send("out", f"{message.key()}|{message.text()}|{message.event_time().second}\\n")

@sakia.function
def stamp(ctx):
    for message in ctx.inputs():
        ctx.send("stamped", message, event_time=message.event_time())

@sakia.function
def window(ctx):
    ctx.send("out", "+".join(sorted(one.text() for one in ctx.inputs())) + "\\n")
"""
MANIFEST = """
name = "reader"
source = "app.py"
network = true
functions.take.sends = ["out"]
functions.show.sends = ["out"]
functions.stamp.sends = ["stamped"]
functions.window.sends = ["out"]

[[triggers]]
bucket = "stamped"
kind = "by_time"
event_time = true
window = "10s"
run = "window"
"""


class SourceCase(TestCase):
    def setUp(self):
        super().setUp()
        self.mock = self.enterContext(kafka.MockCluster(3))
        self.out = self.folder / "out"

    def app(self, **settings):
        source = {"name": "in", "kind": "kafka", "run": "take", "topic": kafka.TOPIC}
        source |= {"brokers": [self.mock.address]} | settings
        text = "".join(f"{key} = {json.dumps(value)}\n" for key, value in source.items())
        sink = f'[[sinks]]\nbucket = "out"\nkind = "file"\npath = "{self.out}"\n'
        return {"sakia.toml": f"{MANIFEST}{sink}[[sources]]\n{text}", "app.py": CODE}


class Run(SourceCase):
    def run_app(self, **settings):
        for name, text in self.app(**settings).items():
            self.write(f"app/{name}", text)
        return sakia("run", self.folder / "app")

    def test_it_reads_every_partition_to_its_end_through_errors_and_markers(self):
        self.mock.append(0, kafka.record_batch([(b"k", b"one", 5000), (b"gone", None, 6000)]))
        self.mock.add_marker(0)
        self.mock.add_marker(1)
        self.mock.inject(kafka.FETCH, 6, -195, 7)  # Not the leader, cut off, timed out.
        self.assert_prints(self.run_app(run="show"), b"")
        self.assertEqual(words_of(self.out), ["k|one|5", "gone||6"])
        self.assertEqual(self.mock.injected_left(kafka.FETCH), 0)

    def test_a_damaged_batch_is_an_error_and_is_not_skipped(self):
        self.mock.append(0, kafka.record_batch([(None, b"one", 1)]).replace(b"one", b"eno"))
        self.mock.produce(0, "two")
        self.assert_fails(self.run_app(timeout="1s"), 1, "events/0", "CRC")
        self.assertEqual(words_of(self.out), [])

    def test_it_fails_without_a_broker_or_the_topic(self):
        self.mock.call("topic_set_error", b"missing", 3)
        self.assert_fails(self.run_app(topic="missing"), 1, '"missing"', "does not exist")
        self.mock.call("broker_set_down", 1)
        self.assert_fails(self.run_app(), 1, self.mock.address)


class OnAServer(SourceCase):
    def setUp(self):
        super().setUp()
        sandbox = f'[sandbox]\nnetwork = ["*"]\nloopback = ["*"]\nwritable = "{self.folder}"\n'
        self.server = self.enterContext(Server(config=sandbox))

    def await_words(self, *words):
        wait_until(lambda: set(words) <= set(words_of(self.out)), f"it has {words[-1]}")

    def partitions(self):
        (source,) = self.server.get("/v1/apps/reader")["sources"]
        return {one["name"]: one for one in source["partitions"]}

    def test_each_message_counts_once_through_kills_and_a_new_partition(self):
        front = self.enterContext(kafka.Front(self.mock, 2))
        self.mock.produce(0, "old")
        self.mock.produce(2, "early")
        self.server.deploy("reader", self.app(brokers=front.address, start="latest"))
        wait_until(lambda: len(self.partitions()) == 2, "it has found the partitions")
        self.mock.produce(1, "first")
        self.await_words("first")
        sent = ["first"]
        for _ in range(3):
            for number in range(40):
                sent += (words := [f"w{len(sent) + each}" for each in range(20)])
                self.mock.produce(number % 2, *words)
            self.await_words(sent[-800])
            self.server.kill()
            self.server.start()
        front.partitions = 3
        self.await_words(*sent, "early")
        self.assertCountEqual(words_of(self.out), [*sent, "early"])
        self.mock.add_marker(2)
        wait_until(lambda: self.partitions()["events/2"]["offset"] == 2, "it has passed the marker")
        self.assertEqual({one["lag"] for one in self.partitions().values()}, {0})

    def test_a_slow_partition_makes_nothing_late_and_a_silent_one_holds_nothing(self):
        for time in (1000, 11_000, 21_000):
            self.mock.produce(0, f"a{time}", time=time)
        self.mock.produce(1, "b", time=2000)
        self.mock.add_marker(1)
        self.server.deploy("reader", self.app(run="stamp", idle="1s"))
        wait_until(lambda: len(words_of(self.out)) == 2, "two windows have fired")
        self.assertCountEqual(words_of(self.out), ["a1000+b", "a11000"])

    def test_a_position_that_retention_has_passed_is_an_error_until_it_is_reset(self):
        self.mock.produce(0, "one")
        self.server.deploy("reader", self.app())
        self.await_words("one")
        self.server.kill()
        large = kafka.record_batch([(None, b"large".ljust(900_000), 1000)])
        for _ in range(8):
            self.mock.append(0, large)
        self.mock.produce(0, "last")
        self.mock.produce(1, "other")
        self.server.start()
        self.await_words("other")
        advice = 'reset = ["0@1"]'
        wait_until(lambda: advice in str(self.partitions()["events/0"]["error"]), "it says so")
        self.assertEqual(words_of(self.out), ["one", "other"])

        self.server.deploy("reader", self.app(reset=["0@1"]))
        self.await_words("last")
        self.assertIn("Kafka has deleted the offsets 1 to 3", self.server.log())
        self.assertEqual(words_of(self.out).count("large"), 5)
