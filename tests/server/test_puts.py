"""Puts: their delays, and their repeats with an idempotency key."""

from concurrent.futures import ThreadPoolExecutor

from server_support import Server
from support import APPS, TestCase, wait_until


class Puts(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(Server())
        cls.server.deploy("windows", APPS / "windows")

    def put(self, key=None, **query):
        headers = {"Idempotency-Key": key} if key else {}
        path = "/v1/apps/windows/buckets/inbox"
        return self.server.request("POST", path, b"x", query=query, headers=headers)

    def answer(self, request, key, body=b"yes"):
        """Only the put "hook" has the key that the request waits for."""
        path = f"/v1/requests/{request}/buckets/review?key={'verdict' if key == 'hook' else 'note'}"
        return self.server.request(
            "POST", path, body, headers={"Idempotency-Key": key} if key else {}
        )

    def assert_only_the_repeat_is_taken(self, request):
        self.answer(request, "hook").expect(204)
        self.answer(request, "hook", b"no").expect(422)
        self.answer(request, "another").expect(409)
        self.answer(request, None).expect(409)

    def test_a_retried_put_has_its_timeout_after_its_delay(self):
        request = self.put(delay="2s").expect(202).json()["id"]
        self.assertEqual(
            self.server.request("DELETE", f"/v1/requests/{request}").json()["state"], "cancelled"
        )
        self.server.request("POST", f"/v1/requests/{request}/retry?timeout=1s").expect(202)
        self.assertEqual(self.server.result(request).expect(200).body, b"x")

    def test_a_key_with_another_delay_is_refused_but_its_timeout_may_differ(self):
        request = self.put("timer", delay="1h").expect(202).json()["id"]
        self.put("timer", delay="2h").expect(422)
        self.put("timer").expect(422)
        self.assertEqual(self.put("timer", delay="60m", timeout="5s").json()["id"], request)

    def test_a_keyed_put_can_be_repeated_after_its_request_has_ended(self):
        request = self.server.submit("windows", entry="ask")
        self.answer(request, "hook").expect(204)
        self.assertEqual(self.server.result(request).body, b"yes")
        self.assert_only_the_repeat_is_taken(request)
        self.server.kill()
        self.server.start()
        self.assert_only_the_repeat_is_taken(request)

    def test_also_if_that_request_was_not_durable(self):
        def waiting():
            running = self.server.get("/v1/requests", state="running")["requests"]
            return [one["id"] for one in running if not one["durable"]]

        with ThreadPoolExecutor() as pool:
            call = pool.submit(self.server.call, "windows", entry="ask")
            wait_until(waiting, "the call waits")
            (request,) = waiting()
            self.answer(request, "hook").expect(204)
            self.assertEqual(call.result().body, b"yes")
        self.assert_only_the_repeat_is_taken(request)

    def test_puts_that_race_with_the_end_get_the_same_answer_again(self):
        statuses = set()
        with ThreadPoolExecutor(8) as pool:
            for _ in range(15):
                request = self.server.submit("windows", entry="ask")

                def round_of_puts(request=request):
                    keys = ["hook", *"abcdefg"]
                    return list(pool.map(lambda key: self.answer(request, key).status, keys))

                first = round_of_puts()
                self.server.result(request)
                self.assertEqual(round_of_puts(), first)
                statuses.update(first)
        self.assertEqual(statuses, {204, 409})
