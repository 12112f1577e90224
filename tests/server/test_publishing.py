"""Partial results in bulk: their order between nodes, and the memory that a flood takes."""

import json
import re
from pathlib import Path

from cluster_case import busy_cluster, nodes_that_ran
from family_case import FamilyCase
from server_support import Server

FLOOD = 1000  # Megabytes. At the pace of a function that runs alone, both would time out.
PATIENT = '[limits]\nclient_timeout = "10m"\n'  # With a reader that waits for the flood's end.
FLOODING = {
    "sakia.toml": """
        name = "flooding"
        source = "app.js"
        entry = "flood"
        max_executors = 1
        functions.flood = { attempts = 1, timeout = "60s" }
        functions.bystander = { attempts = 1, timeout = "60s" }
        """,
    "app.js": """
        import { setImmediate as turn, setTimeout as sleep } from "node:timers/promises";
        let [sent, hasBystander] = [0, false];
        export async function flood(ctx) {
          const payload = Buffer.alloc(2 ** 20, " ");
          while (!hasBystander) await sleep(5);
          for (; sent < Number(ctx.input().text()); ++sent) {
            payload.write(`${sent}`);
            ctx.publish(payload);
            await turn();
          }
        }
        export async function bystander(ctx) {
          hasBystander = true;
          for (let seen = 0; seen < Number(ctx.input().text()); ++seen) {
            while (sent <= seen) await sleep(1);
            ctx.publish(`${seen}`);
          }
          [sent, hasBystander] = [0, false];
        }""",
}
SPREADING = {
    "sakia.toml": """
        name = "spreading"
        source = "app.py"
        entry = "first"
        functions = { first = { sends = ["parts"] }, part = { sends = ["said"] }, last = {} }
        triggers = [
          { bucket = "parts", kind = "immediate", run = "part" },
          { bucket = "said", kind = "dynamic_group", run = "last" },
        ]
        """,
    "app.py": """
        import time, sakia
        from pathlib import Path
        NODE = next(Path("/tmp").glob("sakia-node-*/*")).name
        @sakia.function
        def first(ctx):
            while not Path(ctx.input().text()).exists():
                time.sleep(0.01)
            ctx.publish("first")
            for name in "ab":
                ctx.send("parts", ctx.input(), key=name)
        @sakia.function
        def part(ctx):
            meeting = Path(ctx.input().text())
            (meeting / NODE).touch()
            while len(list(meeting.iterdir())) < 2:
                time.sleep(0.01)
            for number in range(6):
                ctx.publish(f"{ctx.input().key()}{number}".ljust(2**20))
            ctx.send("said", "")
        @sakia.function
        def last(ctx):
            ctx.publish("last")
        """,
}


def peak_megabytes(node):
    status = Path(f"/proc/{node.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


class Publishing(FamilyCase):
    def flood(self, size, has_reader):
        """The reader, if it has one, reads nothing until the end."""
        flood = self.server.submit("flooding", b"%d" % size)
        events = self.follow(flood) if has_reader else None
        bystander = self.server.submit("flooding", b"%d" % size, entry="bystander")
        *tokens, _ = self.follow(bystander)
        self.assertEqual([one["data"] for one in tokens], list(map(str, range(size))))
        for request in (flood, bystander):
            self.server.result(request).expect(200)
        *events, end = events or self.follow(flood)
        count = 0
        for event in events:
            if event.get("event") == "gap":
                count += json.loads(event["data"])["missed"]
            else:
                self.assertEqual(int(event["data"].strip()), count)
                count += 1
        self.assertEqual((count, end["event"]), (size, "end"))

    def assert_floods_are_harmless(self, nodes, readers):
        self.server.deploy("flooding", FLOODING)
        self.flood(1, has_reader=True)
        before = [peak_megabytes(node) for node in nodes]
        for has_reader in readers:
            self.flood(FLOOD, has_reader)
        for node, peak in zip(nodes, before, strict=True):
            self.assertLess(peak_megabytes(node) - peak, FLOOD / 3, node)

    def test_a_flood_on_a_server_takes_little_memory_and_stops_no_other_attempt(self):
        self.server = self.enterContext(Server(config=PATIENT))
        self.assert_floods_are_harmless([self.server], readers=[True, False])

    def test_nor_does_one_on_a_worker(self):
        cluster = self.enterContext(
            busy_cluster(["gateway", "coordinator", "worker"], config=PATIENT)
        )
        self.server = cluster.nodes[0]
        self.assert_floods_are_harmless(cluster.nodes, readers=[True])

    def test_a_live_reader_gets_all_in_order_from_any_node(self):
        roles = ["gateway coordinator", "worker", "worker"]
        cluster = self.enterContext(busy_cluster(roles, shared=self.folder))
        self.server = cluster.nodes[0]
        self.server.deploy("spreading", SPREADING)
        for number in range(3):
            meeting = self.folder / str(number)
            request = self.server.submit("spreading", bytes(meeting))
            events = self.follow(request)
            (draft := self.folder / "draft").mkdir()
            draft.chmod(0o777)
            draft.rename(meeting)
            first, *parts, last, end = (one["data"].strip() for one in events)
            self.assertEqual((first, last, end), ("first", "last", '{"state":"succeeded"}'))
            in_order = [f"{name}{count}" for name in "ab" for count in range(6)]
            self.assertEqual(sorted(parts, key=lambda text: text[0]), in_order)
            self.assertEqual(nodes_that_ran(self.server, request, "part"), {"b", "c"})
