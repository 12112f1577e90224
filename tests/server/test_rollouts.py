"""New versions, rollbacks and new nodes, under load."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from cluster_support import NODE_NAME, SETTLING, Cluster
from edge_support import (
    EDGE,
    Crowd,
    allow,
    edge_server,
    metric,
    origin,
    route_app,
    visit,
)
from support import PATIENCE, TestCase, sakia, wait_until

PYTHON = "import sakia\nfrom sakia import http\n@sakia.function\ndef serve(ctx):\n    {}\n"
LATER_STEPS = f"""
@sakia.function
def finish(ctx):
    http.start(ctx, "later", "")
    http.respond(ctx, http.Response.of_origin(ctx), "finished")
@sakia.function
def later(ctx):
    pass
@sakia.function
def where(ctx):
    http.respond(ctx, http.Response(), {NODE_NAME})
"""
# A collection draws its readers' routes to the visitors' node.
DRAWN = """
[collections.notes]
consistency = "eventual"
[functions.where]
reads = ["notes"]
[[routes]]
path = "/where"
run = "where"
"""


def version(label, top="", statement=None):
    code = PYTHON.format(statement or f"ctx.reply('{label}')")
    return route_app("site", "a.py", code, "/", top=top)


def check_later_steps(test, entrance, find_leaver, is_drawn=False):
    """A node that has a part in a POST gets SIGTERM while that is at the origin."""
    behind, release = test.origin, threading.Event()
    test.addCleanup(release.set)
    behind.scripts["/"] = lambda _: [release.wait(PATIENCE) and b"HTTP/1.1 201 Made\r\n\r\n"]
    files = version("", f'origin = "{behind.url}"\nfunctions.later = {{}}', "http.pass_on(ctx)")
    files["sakia.toml"] += 'on_response = "finish"\n' + DRAWN * is_drawn
    files["a.py"] += LATER_STEPS
    entrance.deploy("site", files)
    if is_drawn:
        here = entrance.name.encode()
        wait_until(lambda: visit(entrance, "/where").body == here, "it serves there", SETTLING)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(visit, entrance, "/", "POST", b"")
        wait_until(lambda: behind.asked["/"], "the origin has it")
        leaver = find_leaver()
        leaver.process.terminate()
        wait_until(lambda: "draining" in leaver.log(), "it drains")
        time.sleep(1)  # An idle one would have gone by now.
        release.set()
        test.assertEqual(answer.result().expect(201).body, b"finished")
    test.assertEqual((leaver.process.wait(PATIENCE), behind.asked["/"]), (0, 1))


class Rollouts(TestCase):
    def setUp(self):
        super().setUp()
        self.origin = self.enterContext(origin())
        self.server = self.enterContext(edge_server(*allow(self.origin)))

    def sakia(self, *arguments):
        return sakia(*arguments, env=self.server.client_env)

    def deploy(self, files, *options):
        for name, text in files.items():
            self.write(name, text)
        done = self.sakia("deploy", self.folder, *options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.decode()

    def shares(self):
        return Counter(visit(self.server, "/").body for _ in range(100))

    def test_deploys_a_broken_one_a_rollback_and_recycling_fail_no_request(self):
        recycling = "retire_after = 3"
        self.server.deploy("site", version(0, recycling))
        with Crowd(self.server, "/") as crowd:
            for number in range(1, 21):
                files = version(number, recycling)
                if number % 5 == 0:
                    code = f"export const serve = () => new Response('{number}');"
                    files = route_app("site", "a.js", code, "/", top=recycling)
                self.server.deploy("site", files)
                self.assertEqual(visit(self.server, "/").body, b"%d" % number)
                crowd.await_more(b"%d" % number, 16)

            self.server.upload("site", version(21, statement="(")).expect(400)
            crowd.await_more(b"20")
            self.assertIn(b"rolled back to site", self.sakia("rollback", "site").stdout)
            self.assertEqual(visit(self.server, "/").body, b"19")
            crowd.await_more(b"19")
        self.assertEqual(crowd.statuses(), {200}, crowd.total())
        self.assertGreater(metric(self.server, "time_to_ready_seconds_count"), 40)
        self.assertEqual(metric(self.server, "lost_executors_total"), 0)
        self.assert_fails(self.sakia("rollback", "site"), 1, "no version to go back to")

    def test_a_version_whose_executors_do_not_start_is_refused(self):
        self.deploy(version("old"))  # It has no executor yet.
        files = version("new")
        files["a.py"] += "import os\nos.register_at_fork(after_in_child=lambda: os._exit(7))\n"
        refused = self.server.upload("site", files).expect(400).json()["detail"]
        self.assertIn("executors do not start: exited with status 7", refused)
        self.assertEqual(self.shares(), {b"old": 100})

    def test_a_candidate_does_not_end_the_watch_on_the_current_version(self):
        for label in ("old", "new"):
            self.deploy(version(label))
        watched = self.server.get("/v1/apps/site")["watched_until"]
        self.deploy(version("newer"), "--percent", 10)
        self.sakia("rollback", "site")
        self.assertTrue(watched)
        self.assertEqual(self.server.get("/v1/apps/site")["watched_until"], watched)

    def test_a_drain_lets_a_visit_take_its_later_steps(self):
        check_later_steps(self, self.server, lambda: self.server)

    def test_a_candidate_takes_its_share_also_after_a_restart(self):
        self.deploy(version("old"))
        self.assertIn("with 20% of the traffic", self.deploy(version("new"), "--percent", 20))
        self.assertAlmostEqual(self.shares()[b"new"], 20, delta=2)
        self.assertIn(b"20% on a candidate", self.sakia("apps").stdout)
        self.sakia("promote", "site", "--percent", 60)
        self.server.kill()
        self.server.start()
        self.assertAlmostEqual(self.shares()[b"new"], 60, delta=2)
        self.sakia("promote", "site")
        self.assertEqual(self.shares(), {b"new": 100})
        self.assert_fails(self.sakia("promote", "site"), 1, "no candidate")
        self.server.kill()
        self.server.start()
        self.sakia("rollback", "site")
        self.assertEqual(self.shares(), {b"old": 100})
        self.assert_fails(self.sakia("deploy", self.folder, "--percent", 101), 2, "percent")

    def test_a_version_that_fails_more_is_rolled_back(self):
        self.deploy(version("old"))
        self.shares()
        failures = ("raise sakia.Fatal('no')", "http.respond(ctx, http.Response(500))")
        for count, (statement, percent) in enumerate(zip(failures, (100, 30), strict=True), 1):
            self.deploy(version("", statement=statement), "--percent", percent)
            wait_until(lambda: self.shares() == {b"old": 100}, "it is rolled back", 30)
            self.assertIn(
                "failed, against 0 of", self.server.get("/v1/apps/site")["rolled_back"]["reason"]
            )
            self.assertEqual(metric(self.server, "rollbacks_total"), count)

        self.deploy(version("", statement=failures[0]), "--watch", "0s")
        self.assertNotIn(b"old", self.shares() + self.shares())


class Visitors(TestCase):
    """The function `serve` fails on a body or a query that is not JSON, in every version."""

    CODE = """
        const check = async (request) =>
          JSON.parse(new URL(request.url).search.slice(1) || (await request.text()) || "0");
        export async function serve(request, ctx) {
          if (request.url.endsWith("/page")) return;
          if (request.method === "PATCH") ctx.start("later", await request.text());
          else await check(request);
          if (request.method === "PUT") return new Response("", { status: 501 });
          STATEMENT;
          return new Response("LABEL");
        }
        export async function finish(response) { await response.json(); }
        export function later(ctx) { JSON.parse(ctx.input().text()); }
        """

    def setUp(self):
        super().setUp()
        self.origin = self.enterContext(origin())
        self.origin.scripts["/page"] = b"HTTP/1.1 404 None\r\n\r\nno JSON"
        self.server = self.enterContext(edge_server(*allow(self.origin)))

    def deploy(self, label, statement="", top=""):
        code = self.CODE.replace("LABEL", label).replace("STATEMENT", statement)
        top += f'\norigin = "{self.origin.url}"\nfunctions.later = {{ attempts = 1 }}'
        files = route_app("site", "a.js", code, "/*", top=top)
        files["sakia.toml"] += 'on_response = "finish"\nresponse_body = true\n'
        self.server.deploy("site", files)

    def replace(self, statement="", top=""):
        self.deploy("old", top=top)
        for _ in range(30):
            visit(self.server, "/").expect(200)
        self.deploy("new", statement, top)

    def answers(self, path="/", method="GET", body=None):
        answers = [visit(self.server, path, method, body) for _ in range(30)]
        wait_until(lambda: not self.server.get("/v1/apps/site")["active_requests"], "all end")
        return {one.body if one.status == 200 else one.status for one in answers}

    def is_rolled_back(self):
        return bool(self.server.get("/v1/apps/site")["rolled_back"])

    def test_inputs_that_fail_in_both_versions_roll_nothing_back(self):
        self.replace()
        self.assertEqual(self.answers("/?x"), {500})
        self.assertEqual(self.answers("/", "POST", b"x"), {500})
        self.assertEqual(self.answers("/", "PUT"), {501})
        self.assertEqual(self.answers("/page"), {500})
        self.assertEqual(self.origin.asked["/page"], 30)
        self.assertEqual(self.answers("/", "POST") | self.answers(), {b"new"})
        self.assertIn(b"new", self.answers("/", "PATCH", b"x"))
        self.assertEqual(self.answers(), {b"new"})
        self.assertFalse(self.is_rolled_back())

    def test_nor_do_inputs_that_fail_in_a_batch(self):
        top = """
            functions = { serve.sends = ["bodies"], later = { attempts = 1 } }
            triggers = [{ bucket = "bodies", kind = "by_batch_size", size = 1, run = "later" }]
            """
        code = """
            export async function serve(request, ctx) {
              ctx.send("bodies", await request.text());
              return new Response("LABEL");
            }
            export function later(ctx) { JSON.parse(ctx.input().text()); }
            """
        for label, body in (("old", b"1"), ("new", b"no JSON")):
            files = route_app("site", "a.js", code.replace("LABEL", label), "/*", top=top)
            self.server.deploy("site", files)
            self.assertEqual(self.answers("/", "POST", body), {label.encode()})
        self.assertEqual(self.server.get("/v1/apps/site")["requests"]["failed"], 30)
        self.assertFalse(self.is_rolled_back())

    def test_a_version_that_fails_on_good_input_is_rolled_back(self):
        self.replace("if (request.method === 'POST') throw new Error('broken')")
        self.assertIn(500, self.answers("/", "POST", b"1"))
        wait_until(self.is_rolled_back, "it is rolled back", 30)

    def test_a_request_that_may_have_an_effect_runs_once_and_is_judged_by_a_trial(self):
        effects = "functions.serve = { side_effects = true }"
        self.replace(top=effects)
        before = metric(self.server, "requests_total", state="failed")
        for _ in range(3):
            self.assertEqual(self.answers("/", "POST", b"x"), {500})
        self.assertEqual(metric(self.server, "requests_total", state="failed"), before + 90)
        self.assertEqual(self.answers(), {b"new"})
        self.assertFalse(self.is_rolled_back())

        self.deploy("broken", "throw new Error('broken')", effects)
        wait_until(lambda: self.answers("/", "POST") and self.is_rolled_back(), "it goes", 60)
        self.assertEqual(self.answers("/", "POST"), {b"new"})


class Nodes(TestCase):
    def setUp(self):
        super().setUp()
        self.origin = self.enterContext(origin())
        self.options = (*EDGE, *allow(self.origin))

    def test_a_hand_over_lets_a_visit_take_its_later_steps(self):
        roles = ["gateway", "coordinator worker", "coordinator worker"]
        cluster = self.enterContext(Cluster(roles, *self.options, namespaces=False))
        check_later_steps(self, cluster.nodes[0], lambda: cluster.owner_of("site"))

    def start_tree(self):
        cluster = Cluster(2, *self.options, settings={"epoch": "1s"}, namespaces=False)
        edge = self.enterContext(cluster).new_node(parent="a", latency="20ms")
        edge.launch()
        edge.await_health()
        cluster.await_members(*cluster.nodes)
        return cluster, edge

    def test_a_visit_at_another_node_takes_its_later_steps_in_a_hand_over(self):
        cluster, edge = self.start_tree()
        check_later_steps(self, edge, lambda: cluster.owner_of("site"), is_drawn=True)

    def test_a_node_that_drains_ends_the_visits_that_it_serves_for_another(self):
        _, edge = self.start_tree()
        check_later_steps(self, edge, lambda: edge, is_drawn=True)

    def test_failures_at_another_node_are_checked_by_the_coordinator(self):
        _, edge = self.start_tree()
        for failing in (["both"], ["both", "new"]):
            files = version("")
            files["sakia.toml"] += DRAWN
            check = f"assert http.Request(ctx).query not in {failing}"
            files["a.py"] += LATER_STEPS.replace("def where(ctx):", f"def where(ctx):\n    {check}")
            files["a.py"] += f"    ctx.reply('{failing[-1]}')\n"
            edge.deploy("site", files)
            here = (edge.name + failing[-1]).encode()
            wait_until(lambda at=here: visit(edge, "/where").body == at, "it serves", SETTLING)

        def rollback_after(query):
            for _ in range(30):
                visit(edge, f"/where?{query}")
            return edge.get("/v1/apps/site")["rolled_back"]

        self.assertFalse(rollback_after("both"))
        wait_until(lambda: visit(edge, "/where").body != here, "it is called back", SETTLING)
        self.assertFalse(rollback_after("both"))
        wait_until(lambda: rollback_after("new"), "it is rolled back", SETTLING)

    def test_routes_are_served_through_deploys_and_the_replacing_of_nodes(self):
        roles = ["gateway", "coordinator worker"]
        cluster = self.enterContext(Cluster(roles, *self.options, namespaces=False))
        gateway, old = cluster.nodes
        top = f'origin = "{self.origin.url}"'
        gateway.deploy("site", version(1, top))
        wait_until(lambda: visit(gateway, "/").status == 200, "the gateway knows the route", 30)
        seen = visit(
            gateway, "/a", "POST", b"body", {"Authorization": "x", "Sakia-Visit": "https 1 b"}
        ).json()
        wanted = {"authorization": "x", "x-forwarded-for": "127.0.0.1", "x-forwarded-proto": "http"}
        self.assertLessEqual(wanted.items(), dict(seen["headers"]).items())
        self.assertEqual(seen["body"], "body")
        self.assertFalse([name for name, _ in seen["headers"] if "sakia" in name])
        clash = route_app("late", "a.py", PYTHON.format("pass"), "/")
        gateway.upload("late", clash).expect(409)

        with Crowd(gateway, "/") as crowd:
            gateway.deploy("site", version(2, top))
            crowd.await_more(b"2")
            new = cluster.add(roles="coordinator worker")
            self.assertEqual(old.drain(), 0)
            self.assertIs(cluster.owner_of("site"), new)
            crowd.await_more(b"2")
            gateway.request("POST", "/v1/apps/site/rollback").expect(200)
            crowd.await_more(b"1")
        self.assertEqual(crowd.statuses(), {200}, crowd.total())

    def test_a_node_that_cannot_run_an_app_does_not_take_it(self):
        cluster = self.enterContext(Cluster(1, *EDGE, namespaces=False))
        [old] = cluster.nodes
        for name in "pqrstu":  # Some would move.
            code = f"assert {NODE_NAME} == 'a'\n" + PYTHON.format("pass")
            old.deploy(name, route_app(name, "a.py", code, f"/{name}"))
        new = cluster.new_node()
        new.launch()
        wait_until(lambda: "which does not load here" in new.log(), "it has tried", 30)
        self.assertEqual(list(cluster.members()), ["a"])
        for name in "pqrstu":
            visit(old, f"/{name}").expect(200)

    def test_a_worker_that_keeps_failing_is_shut_out_until_it_is_well(self):
        sick = self.write("sick", "")
        code = f"""
            import os, time, sakia
            node = {NODE_NAME}
            if node == "b":
                os.register_at_fork(after_in_child=lambda: os.path.exists("{sick}") and os._exit(1))

            @sakia.function
            def serve(ctx):
                time.sleep(0.02)
                ctx.reply(node)
            """
        roles = ["gateway coordinator worker", "worker"]
        cluster = self.enterContext(
            Cluster(roles, *EDGE, "--executors", 1, shared=self.folder, namespaces=False)
        )
        home = cluster.nodes[0]
        home.deploy("site", route_app("site", "a.py", code, "/"))
        with Crowd(home, "/") as crowd:
            wait_until(lambda: metric(home, "cluster_opened_breakers_total") > 0, "it opens", 30)
            sick.unlink()
            crowd.await_more(b"b")
        self.assertEqual(crowd.statuses(), {200}, crowd.total())
