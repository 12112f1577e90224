"""Windows by group, sessions, and windows that feed others or themselves."""

from server_support import Server
from support import APPS, TestCase, sakia, wait_until

KEYED = APPS / "keyed"


def lines_of(lines, name):
    return [line.removeprefix(name + " ") for line in lines if line.startswith(name)]


class Run(TestCase):
    def test_each_group_prints_in_order_of_time(self):
        events = b"flaky@100 b@200\nflaky@1700 b@1300\nflaky@900\nb@4500\n"
        done = sakia("run", KEYED, "--stream", stdin=events)
        self.assertEqual(done.returncode, 0, done.stderr)
        lines = done.stdout.decode().splitlines()
        self.assertEqual(
            lines_of(lines, "count"),
            ["1000 flaky 2", "1000 b 1", "2000 flaky 1", "2000 b 1", "5000 b 1"],
        )
        self.assertEqual(
            lines_of(lines, "visit"), ["1200 b 1", "2300 b 1", "2700 flaky 3", "5500 b 1"]
        )
        totals = lines_of(lines, "total")
        self.assertEqual(
            [one for one in totals if " b " in one], ["2000 b 2", "4000 b 2", "6000 b 3"]
        )
        self.assertEqual(lines_of(lines, "top"), ["4000 5", "8000 1"])

    def test_javascript_and_cpp_advance_too(self):
        self.write(
            "sakia.toml",
            """
            name = "both"
            source = ["app.js", "app.cpp"]
            entry = "first"
            triggers = [
              { bucket = "a", kind = "by_time", event_time = true, window = "1s", run = "second" },
              { bucket = "b", kind = "by_time", event_time = true, window = "1s", run = "third" },
            ]
            [functions]
            first = { sends = ["a"] }
            second = { sends = ["b"] }
            third = {}
            """,
        )
        self.write(
            "app.js",
            """
            export function first(ctx) {
              ctx.send("a", "x", { event_time: 100 });
              ctx.advance("a", new Date(5000));
              ctx.send("a", "y", { event_time: 1100 });
            }
            export const third = (ctx) => ctx.reply(ctx.inputs().map((one) => one.text()).join());
            """,
        )
        self.write(
            "app.cpp",
            """
            #include <sakia/function.hpp>
            SAKIA_FUNCTION(second, ctx) {
              ctx.advance("b", 999);
              for (const auto& input : ctx.inputs()) ctx.send("b", input);
            }
            """,
        )
        done = sakia("run", self.folder, "--text", "")
        self.assertEqual(done.stdout, b"x")
        self.assertRegex(done.stderr.decode(), "late object.*1100 ms.*watermark of 5000 ms")

    def test_advance_needs_an_event_time_trigger(self):
        done = sakia("run", KEYED, "--text", "plain@5")
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr.decode(), 'advance.*"plain".*event_time = true')


class Served(TestCase):
    def setUp(self):
        super().setUp()
        self.gate = self.folder / "gate"
        self.server = self.enterContext(Server(shared=self.folder))
        self.deploy()

    def deploy(self, code=""):
        manifest = (KEYED / "sakia.toml").read_text() + f'[env]\nGATE = "{self.gate}"\n'
        source = (KEYED / "keyed.py").read_text() + code
        self.server.deploy("keyed", {"sakia.toml": manifest, "keyed.py": source})

    def send(self, text):
        self.server.call("keyed", text.encode()).expect(200)

    def results(self, name):
        self.assertEqual(self.server.get("/v1/requests", state="failed")["requests"], [])
        ended = self.server.get("/v1/requests", state="succeeded")["requests"]
        replies = [self.server.result(one["id"]).body.decode().strip() for one in ended]
        return sorted(lines_of(replies, name))

    def wait_for(self, name, expected):
        wait_until(lambda: self.results(name) == expected, f"{name} has given {expected}")

    def test_a_group_and_the_next_window_wait_for_a_firing_through_a_deploy_and_a_kill(self):
        self.send("gated@100 b@200 gated@1100 b@1200 @4000")
        others = ["1000 b 1", "2000 b 1"]
        self.wait_for("count", others)
        self.server.kill()
        self.server.start()
        self.send("b@2100 gated@2200 @6000")
        others.append("3000 b 1")
        self.wait_for("count", others)
        self.deploy("# Another version.")
        self.send("@6500")
        self.server.kill()
        self.server.start()
        visits = ["1100 gated 1", "1200 b 1", "2100 gated 1", "3100 b 2", "3200 gated 1"]
        self.wait_for("visit", visits)
        self.assertEqual((self.results("count"), self.results("top")), (others, []))

        self.gate.touch()
        self.wait_for("top", ["4000 6"])
        self.assertEqual(len(self.results("count")), 6)

    def test_sessions_and_carried_totals_outlast_a_kill(self):
        self.send("a@100 a@1500 b@2500 @2900")
        self.server.kill()
        self.server.start()
        self.send("a@800 @4000")
        self.wait_for("total", ["2000 a 3"])
        self.server.kill()
        self.server.start()
        self.send("a@4100")
        self.server.request("POST", "/v1/apps/keyed/drain").expect(204)
        self.assertEqual(self.results("visit"), ["2500 a 3", "3500 b 1", "5100 a 1"])
        self.assertEqual(
            self.results("total"), ["2000 a 3", "4000 a 3", "4000 b 1", "6000 a 4", "6000 b 1"]
        )
