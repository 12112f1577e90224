"""Child requests and partial results, under `sakia run` and on a server."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

from edge_support import edge_server, route_app, visit
from family_case import FAMILY, FamilyCase, files_of, gist, plan
from server_support import Server
from support import sakia, wait_until


class UnderRun(FamilyCase):
    def run_family(self, entry, text, *options):
        text = text.decode() if isinstance(text, bytes) else text
        data = ("--data-dir", self.folder / "data")
        return sakia(
            "run",
            FAMILY,
            "--entry",
            entry,
            "--text",
            text,
            *data,
            *options,
            env={"SAKIA_LOG": "info"},
        )

    def test_recursion_needs_one_executor_and_the_trace_has_the_tree(self):
        trace = self.folder / "trace.json"
        self.assert_prints(self.run_family("fib", "10", "--executors", 1, "--trace", trace), b"55")
        spans = [one["args"] for one in json.loads(trace.read_text()) if one["name"] == "fib"]
        requests = {span["request"] for span in spans}
        self.assertEqual(len(requests), 177)
        self.assertEqual(sum(span.get("parent") in requests for span in spans), 176)

    def test_javascript_calls_and_publishes(self):
        self.assert_prints(self.run_family("in_javascript", "6", "--follow"), b"calling\nk/g=8;")

    def test_a_child_starts_once_and_sees_what_its_parent_wrote(self):
        alone = {"count": "alone"}
        reader = {"entry": "read", "name": "parent", "reply_to": "results"}
        done = self.run_family("parent", plan(alone, reader, count="parent", crash=True))
        self.assert_prints(done, b"/=1;")
        self.assertIn(b"SIGKILL", done.stderr)
        self.assert_prints(self.run_family("read", '{"name": "alone"}'), b"1")

    def test_a_child_on_its_own_fails_on_its_own(self):
        done = self.run_family("parent", plan({"fail": "no luck"}))
        self.assert_prints(done, b"")
        self.assertIn(b"no luck", done.stderr)

    def test_the_first_of_redundant_children_is_enough(self):
        slow = {"reply_to": "first", "gate": self.gate()}
        quick = {"reply_to": "first", "entry": "read", "name": "nothing"}
        self.assert_prints(self.run_family("parent", plan(slow, quick)), b"0")

    def test_wrong_calls_say_why(self):
        for call, *words in [
            ({"entry": "chlid"}, 'unknown function "chlid"', '"child"'),
            ({"reply_to": "result"}, "not declared in its `sends`"),
            ({"app": "bank"}, "`calls`"),
            ({"app": "billing"}, 'no app "billing"'),
            ({"fail": "no luck", "reply_to": "parts"}, '"child"', "no luck"),
        ]:
            self.assert_fails(self.run_family("parent", plan(call)), 1, *words)
        self.assert_fails(self.run_family("deeper", ""), 1, "depth limit of 256")

    def test_follow_shows_a_reset(self):
        done = self.run_family("talk", '{"before": ["a"], "crash": true}', "--follow")
        self.assert_prints(done, b"aadone\n")
        self.assertIn(b'reset: what attempt 1 of "talk"', done.stderr)


class OnServer(FamilyCase):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(Server(shared=cls.share_folders()))
        for name in ("family", "billing"):
            cls.server.deploy(name, files_of(name))

    def sakia(self, *arguments):
        return sakia(*arguments, env=self.server.client_env)

    def test_as_many_parents_as_executors_do_not_deadlock(self):
        call = {"reply_to": "results", "replies": {"": "ok"}}
        executors = 4
        with ThreadPoolExecutor(2 * executors) as pool:
            requests = list(pool.map(lambda _: self.submit(call, sleep=0.1), range(2 * executors)))
        for request in requests:
            self.assertEqual(self.server.result(request).expect(200).body, b"/=ok;")

    def test_describe_and_trace_show_the_tree(self):
        answer = self.server.call("family", b"4").expect(200)
        self.assertEqual(answer.body, b"3")
        root = answer.headers["Sakia-Request-Id"]
        children = self.describe(root)["children"]
        self.assertEqual([self.describe(one["id"])["parent"] for one in children], [root] * 2)
        self.assertEqual(self.sakia("describe", root).stdout.count(b"family/fib"), 8)
        self.assertEqual(self.sakia("trace", root).stdout.count(b"child "), 8)

    def test_results_and_errors_come_as_one_labelled_object_also_from_another_app(self):
        for app in ("family", "billing"):
            replies = {"b": "y", "a": "x"}
            request = self.submit(
                {"app": app, "reply_to": "results", "key": "1", "group": "g", "replies": replies},
                {
                    "app": app,
                    "reply_to": "results",
                    "key": "2",
                    "replies": replies,
                    "times": 70_000,
                },
                {"app": app, "reply_to": "results", "key": "3", "replies": {}},
                {"app": app, "on_failure": "errors", "key": "4", "fail": "no luck"},
            )
            *results, error = self.server.result(request).expect(200).body.decode().split(";", 3)
            self.assertEqual(results, ["1/g=xy", "2/=" + "x" * 70_000 + "y" * 70_000, "3/="])
            self.assertRegex(error, "(?s)^4/=.*no luck")

    def test_a_child_that_cannot_start_fails_its_parent(self):
        for call, words in [
            ({"app": "absent"}, 'there is no app \\"absent\\"'),
            ({"app": "billing", "entry": "chlid", "reply_to": "parts"}, "chlid"),
        ]:
            self.assertIn(words, self.server.result(self.submit(call)).expect(500).body.decode())

    def test_cancelling_a_parent_cancels_only_the_children_that_it_waits_for(self):
        parent = self.submit(
            {"app": "billing", "gate": self.gate("awaited"), "reply_to": "parts"},
            {"gate": self.gate("alone")},
        )
        (awaited,), (alone,) = self.await_starts(1, "awaited"), self.await_starts(1, "alone")
        self.assertIn("1 child request", self.describe(parent)["waits"][-1]["text"])
        self.server.request("DELETE", f"/v1/requests/{parent}").expect(200)
        self.await_state(awaited, "cancelled")
        self.open("alone")
        self.server.result(alone).expect(200)

    def test_a_retry_of_the_parent_goes_on_with_its_children(self):
        parent = self.submit(
            {"app": "billing", "count": "retried", "reply_to": "parts"},
            {"fail": "no luck", "unless": self.gate(), "reply_to": "parts"},
        )
        self.assertIn("no luck", self.server.result(parent).expect(500).json()["detail"])
        children = self.describe(parent)["children"]
        wait_until(
            lambda: all(self.describe(one["id"])["state"] != "running" for one in children),
            "the children have ended",
        )
        failed = next(one["id"] for one in children if one["app"] == "family")
        self.server.request("POST", f"/v1/requests/{failed}/retry").expect(202)
        self.server.result(failed).expect(500)
        self.open()
        self.server.request("POST", f"/v1/requests/{parent}/retry").expect(202)
        self.assertEqual(self.server.result(parent).expect(200).body, b"2")
        self.assertEqual(self.count_of("retried", "billing"), 1)

    def test_events_come_at_once_and_go_on_from_the_last_id(self):
        request = self.talk(before=["a", "two\nlines", "\xff\r"], gate=self.gate(), after=[""])
        events = self.follow(request)
        first, second, third = next(events), next(events), next(events)
        self.assertEqual(gist(first), ("message", "1", "a"))
        self.assertEqual(gist(second), ("message", "1", "two\nlines"))
        self.assertEqual(gist(third), ("base64", "1", base64.b64encode(b"\xff\r").decode()))
        self.open()
        last, end = events
        self.assertEqual(gist(last), ("message", "1", ""))
        self.assertEqual(end, {"event": "end", "data": '{"state":"succeeded"}'})
        self.assertEqual(list(self.follow(request, after=second["id"])), [third, last, end])
        self.assertEqual(self.server.result(request).body, b"done\n")
        self.assertEqual(gist(next(self.follow(request, after="99"))), ("reset", None, None))
        path = f"/v1/requests/{request}/events"
        self.server.request("GET", path, headers={"Last-Event-ID": "x"}).expect(400)

    def test_a_failed_attempt_is_reset(self):
        events = list(map(gist, self.follow(self.talk(before=["a"], crash=True))))
        expected = [("message", "1", "a"), ("reset", "1", None), ("message", "2", "a")]
        self.assertEqual(events, [*expected, ("end", None, None)])

    def test_events_have_limits(self):
        request = self.talk(before=["x"] * 20, times=2**20)
        self.server.result(request).expect(200)
        gap, *kept, _ = self.follow(request)
        self.assertEqual(gap["event"], "gap")
        self.assertEqual(json.loads(gap["data"])["missed"] + len(kept), 20)
        too_large = self.server.result(self.talk(before=["x"], times=2**20 + 1))
        self.assertIn(b"limit of 1 MiB", too_large.expect(500).body)

    def test_the_command_follows(self):
        text = json.dumps({"before": ["a\n", "\xff"], "crash": True})
        done = self.sakia("call", "family", "--entry", "talk", "--text", text, "--follow")
        self.assert_prints(done, b"a\n\xff\n" * 2 + b"done\n")
        self.assertIn(b"reset", done.stderr)


class AtTheEdge(FamilyCase):
    def test_a_route_starts_a_child_and_its_replay_on_the_old_version_does_not(self):
        server = self.server = self.enterContext(edge_server())

        def deploy(statement):
            code = f"import sakia\n@sakia.function\ndef serve(ctx):\n    {statement}\n"
            code += "@sakia.function\ndef pay(ctx):\n    pass\n"
            server.deploy("site", route_app("site", "a.py", code, "/", top="functions.pay = {}"))

        def states_of(entry):
            requests = server.get("/v1/requests", app="site")["requests"]
            return sorted(one["state"] for one in requests if one["entry"] == entry)

        deploy("ctx.call('pay', ''); ctx.reply('paid')")
        self.assertEqual(visit(server, "/", "POST", b"").expect(200).body, b"paid")
        deploy("raise sakia.Fatal('broken')")
        visit(server, "/").expect(500)
        expected = ["failed", "succeeded", "succeeded"]
        wait_until(lambda: states_of("serve") == expected, "the replay has ended")
        self.assertEqual(states_of("pay"), ["succeeded"])


class ThroughRestarts(FamilyCase):
    def test_children_count_once_and_followers_go_on(self):
        self.server = self.enterContext(Server("--executors", 8, shared=self.folder))
        for name in ("family", "billing"):
            self.server.deploy(name, files_of(name))
        counted = {"count": "n", "reply_to": "parts"}
        held = {"app": "billing", "gate": self.gate(), "reply_to": "parts"}
        parent = self.submit(*[counted, counted | {"app": "billing"}] * 20, held, {"count": "n"})
        deep = self.server.submit("family", b"13")
        (child,) = self.await_starts()
        text = json.dumps({"before": ["a\n"], "gate": self.gate("talk"), "after": ["b\n"]})
        arguments = ("call", "family", "--entry", "talk", "--text", text, "--follow")
        follower = self.start(*arguments, env=self.server.client_env)
        self.assertEqual(follower.stdout.readline(), b"a\n")

        for kills in (1, 2):
            self.server.kill()
            self.server.start()
            self.assertEqual(self.await_starts(kills + 1), [child] * (kills + 1))
            self.assertEqual(follower.stdout.readline(), b"a\n")
        self.open()
        self.open("talk")
        self.assertEqual(self.server.result(parent).expect(200).body, b"41")
        self.assertEqual(self.server.result(deep).expect(200).body, b"233")
        self.server.request("POST", "/v1/apps/family/drain").expect(204)
        self.assertEqual((self.count_of("n"), self.count_of("n", "billing")), (21, 20))
        requests = self.server.get("/v1/requests", app="family", limit=1000)["requests"]
        self.assertEqual(sum(one["entry"] == "fib" for one in requests), 753)
        output, messages = follower.communicate()
        self.assertEqual(output, b"b\ndone\n")
        self.assertEqual(messages.count(b"reset"), 2)
