"""Requests never go on with other code unasked."""

from server_support import Server
from support import TestCase, sakia, wait_until

MANIFEST = """
    name = "app"
    source = "app.py"
    entry = "hold"
    functions = { hold.sends = ["go"], answer = {} }
    buckets.go.external = true
    triggers = [{ bucket = "go", kind = "by_set", keys = ["", "held"], run = "answer" }]
"""
CODE = """
    import os, sakia

    if os.path.exists(os.environ["BROKEN"] + "/WORD"):
        raise RuntimeError("the model WORD is missing")

    @sakia.function
    def hold(ctx):
        ctx.send("go", "", key="held")

    @sakia.function
    def answer(ctx):
        ctx.reply("WORD")
"""


class UnloadedVersions(TestCase):
    def setUp(self):
        super().setUp()
        self.server = self.enterContext(Server(shared=self.folder))
        self.old = self.deploy("old")["version"]
        self.requests = [self.server.submit("app") for _ in range(2)]

    def deploy(self, word):
        manifest = f'{MANIFEST}env.BROKEN = "{self.folder}"'
        files = {"sakia.toml": manifest, "app.py": CODE.replace("WORD", word)}
        return self.server.deploy("app", files)

    def break_and_restart(self):
        self.write("old", "")
        self.server.kill()
        self.server.start()

    def release(self, request):
        self.server.request("POST", f"/v1/requests/{request}/buckets/go", b"").expect(204)
        return self.server.result(request).expect(200).body

    def move(self, request):
        cancelled = self.server.request("DELETE", f"/v1/requests/{request}").expect(200).json()
        self.assertEqual(cancelled["state"], "cancelled")
        self.server.request("POST", f"/v1/requests/{request}/retry").expect(202)

    def unloaded(self):
        return self.server.get("/v1/apps/app")["unloaded_versions"]

    def test_requests_wait_say_why_and_go_on_once_it_loads(self):
        self.deploy("new")
        for _ in range(2):
            self.break_and_restart()
            self.assertIn("the model old is missing", self.server.log())
        (waiting,) = self.unloaded()
        self.assertEqual((waiting["version"], waiting["waiting_requests"]), (self.old, 2))
        env = self.server.client_env
        self.assertIn(b"model old is missing", sakia("describe", self.requests[0], env=env).stdout)
        self.assertIn(b"2 requests", sakia("status", env=env).stdout)
        self.server.request("POST", "/v1/apps/app/drain").expect(409)
        self.assertEqual(self.release(self.server.submit("app")), b"new")

        self.move(self.requests[0])
        self.assertEqual(self.release(self.requests[0]), b"new")
        (self.folder / "old").unlink()
        wait_until(lambda: not self.unloaded(), "it has loaded")
        self.assertEqual(self.release(self.requests[1]), b"old")
        wait_until(lambda: len(self.server.get("/v1/apps/app")["versions"]) == 1, "it has retired")

    def test_a_deploy_over_a_broken_app_moves_no_request(self):
        self.break_and_restart()
        self.assertEqual(self.deploy("new")["unloaded_versions"][0]["waiting_requests"], 2)
        for request in self.requests:
            self.move(request)
            self.assertEqual(self.release(request), b"new")
        self.assertEqual(self.unloaded(), [])
        self.assertEqual(len(list((self.server.data / "versions").iterdir())), 1)

    def test_a_deploy_of_the_same_files_mends_a_damaged_version(self):
        self.deploy("new")
        self.server.kill()
        (self.server.data / "versions/1/files/app.py").unlink()
        self.server.start()
        self.assertEqual(len(self.unloaded()), 1)
        self.deploy("old")
        wait_until(lambda: not self.unloaded(), "its requests go on")
        self.assertEqual(self.release(self.requests[0]), b"old")
