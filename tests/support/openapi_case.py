"""Holds a server against its own /v1/openapi.json. A subclass says which server."""

import re

import jsonschema
from server_support import OBJECTS, pack_objects
from support import APPS, ROOT, TestCase, wait_until

APP = "/v1/apps/mirror"


class OpenApi(TestCase):
    @classmethod
    def make_server(cls):
        raise NotImplementedError

    @classmethod
    def setUpClass(cls):
        cls.server = cls.make_server()
        cls.api = cls.server.get("/v1/openapi.json")
        cls.operations = {
            (method.upper(), path): operation
            for path, item in cls.api["paths"].items()
            for method, operation in item.items()
            if method != "parameters"
        }

    def setUp(self):
        self.answered = set()

    def follow(self, node):
        """What a reference names, or else the node itself."""
        if "$ref" not in node:
            return node
        _, _, kind, name = node["$ref"].split("/")
        return self.api["components"][kind][name]

    def assert_all_described(self, value, schema):
        """Schemas leave room for later fields, so validation would not find one that they lack."""
        schema = self.follow(schema.get("anyOf", [schema])[0])
        if isinstance(value, list):
            for item in value:
                self.assert_all_described(item, schema["items"])
        elif isinstance(value, dict) and "properties" in schema:
            bases = [self.follow(base)["properties"] for base in schema.get("allOf", [])]
            fields = {k: v for part in (schema["properties"], *bases) for k, v in part.items()}
            self.assertLessEqual(value.keys(), fields.keys())
            for name, item in value.items():
                self.assert_all_described(item, fields[name])

    def check(self, status, method, target, body=None, **options):
        """Makes a call, whose answer must be one that its operation names."""
        answer = self.server.request(method, target, body, **options).expect(status)
        [route] = [
            (known, path)
            for known, path in self.operations
            if known == method
            and re.fullmatch(re.sub(r"{\w+}", "[^/]+", path), target.split("?")[0])
        ]
        self.answered.add((route, status))
        response = self.follow(self.operations[route]["responses"][str(status)])
        for name in response.get("headers", {}):
            self.assertIn(name, answer.headers)
        if "content" not in response:
            return self.assertEqual(answer.body, b"")
        schema = response["content"][answer.headers.get_content_type()].get("schema")
        if schema is None:
            return answer.body
        whole = schema | {"components": self.api["components"]}
        jsonschema.validate(answer.json(), whole, jsonschema.Draft202012Validator)
        self.assert_all_described(answer.json(), schema)
        return answer.json()

    def test_it_has_the_routes_and_query_keys_of_the_table(self):
        table = (ROOT / "server/api/api.cpp").read_text()
        rows = re.findall(r'{"([A-Z]+)",\s*"(/[^"]*)",\s*\w+(?:,\s*"([^"]*)")?}', table)
        self.assertEqual(len(rows), len(re.findall(r'{"[A-Z]+",', table)))
        described = {}
        for route, operation in self.operations.items():
            parameters = map(self.follow, operation.get("parameters", []))
            keys = {one["name"] for one in parameters if one["in"] == "query"}
            described[route] = {"param.NAME" if key == "params" else key for key in keys}
        self.assertEqual(
            described, {(method, path): set(keys.split()) for method, path, keys in rows}
        )

    def test_the_server_allows_the_methods_that_it_names(self):
        for path in self.api["paths"]:
            answer = self.server.request("OPTIONS", re.sub(r"{\w+}", "x", path)).expect(405)
            methods = {method for method, other in self.operations if other == path}
            self.assertEqual(set(answer.headers["Allow"].split(", ")) - {"HEAD"}, methods)

    def test_its_schemas_and_references_are_sound(self):
        for schema in self.api["components"]["schemas"].values():
            jsonschema.Draft202012Validator.check_schema(schema)
        for reference in re.findall(r"'(#/[^']*)'", repr(self.api)):
            self.follow({"$ref": reference})

    def test_every_route_but_the_public_ones_needs_the_token(self):
        public = {path for (_, path), one in self.operations.items() if one.get("security") == []}
        self.assertEqual(public, {"/healthz", "/", "/dashboard/{file}"})
        for method, path in self.operations:
            target = re.sub(r"{\w+}", "index.html", path)
            for token in (None, "wrong", self.server.token.upper()):
                self.check(200 if path in public else 401, method, target, token=token)
                if method == "GET" and path not in public:
                    answer = self.server.request("HEAD", target, token=token).expect(401)
                    self.assertIn("Bearer", answer.headers["WWW-Authenticate"])

    def test_real_answers_fit_their_schemas(self):
        self.manage_an_app()
        self.make_requests()
        self.watch_a_request_wait()
        self.use_a_collection()
        for path in (
            "/v1/apps",
            APP,
            "/v1/status",
            "/v1/openapi.json",
            "/metrics",
            "/healthz",
            "/",
        ):
            self.check(200, "GET", path)
        self.check(200, "GET", "/dashboard/index.html")
        self.assertTrue(self.check(200, "GET", "/v1/logs?app=mirror")["lines"])
        self.assertTrue(self.check(200, "GET", "/v1/requests?limit=3")["next"])
        self.check(400, "GET", "/v1/requests?limit=0")
        self.check(204, "PUT", "/v1/secrets/mirror/KEY", b"value")
        self.assertTrue(self.check(200, "GET", "/v1/secrets?app=mirror")["secrets"])
        self.check(204, "DELETE", "/v1/secrets/mirror/KEY")
        self.check(404, "DELETE", "/v1/secrets/mirror/KEY")
        self.check(204, "DELETE", APP + "/triggers/events:echo")
        self.check(204, "DELETE", APP)
        self.check(404, "GET", APP)
        self.check(200, "GET", "/v1/backup")

        successes = {
            (route, int(status))
            for route, operation in self.operations.items()
            for status in operation["responses"]
            if status.startswith("2")
        }
        self.assertEqual(successes - self.answered, set())

    def manage_an_app(self):
        files = [
            (name, (APPS / "mirror" / name).read_bytes()) for name in ("sakia.toml", "mirror.py")
        ]
        headers = {"Content-Type": OBJECTS}
        self.check(400, "PUT", APP, pack_objects(files[:1]), headers=headers)
        self.check(200, "PUT", APP, pack_objects(files), headers=headers)
        other = pack_objects([*files, ("notes", b"")])
        self.assertTrue(
            self.check(200, "PUT", APP + "?percent=5", other, headers=headers)["candidate"]
        )
        self.assertTrue(self.check(200, "POST", APP + "/promote?watch=1m")["previous"])
        self.assertTrue(self.check(200, "POST", APP + "/rollback")["rolled_back"])
        self.check(409, "POST", APP + "/rollback")
        self.assertTrue(self.check(200, "PATCH", APP, {"paused": True})["paused"])
        self.check(503, "POST", APP + "/call")
        self.check(200, "PATCH", APP, {"paused": False})
        for paused, state in ((True, "paused"), (False, "active")):
            trigger = self.check(200, "PATCH", APP + "/triggers/events%3Aecho", {"paused": paused})
            self.assertEqual(trigger["state"], state)
        self.check(202, "POST", APP + "/buckets/events", b"one")
        wait_until(lambda: self.check(200, "GET", APP + "/triggers")["triggers"][1]["held"], "held")
        self.check(204, "POST", APP + "/drain")

    def use_a_collection(self):
        self.server.deploy("register", APPS / "register")
        notes, line = "/v1/apps/register/collections/notes", b'{"key":"a","value":"b"}\n'
        self.check(204, "POST", notes, line)
        self.assertEqual(self.check(200, "GET", notes + "?prefix=a&limit=1"), line)
        self.assertEqual(self.check(200, "GET", notes + "/value?key=a"), b"b")
        self.check(404, "GET", notes + "/value?key=b")
        self.assertEqual(len(self.check(200, "GET", "/v1/apps/register")["collections"]), 2)
        self.check(204, "DELETE", "/v1/apps/register")

    def make_requests(self):
        key = {"Idempotency-Key": "k"}
        self.assertEqual(self.check(200, "POST", APP + "/call", b"hi", headers=key), b"hi")
        self.check(422, "POST", APP + "/call", b"ho", headers=key)
        self.assertEqual(
            self.check(504, "POST", APP + "/call?entry=ask&timeout=1ms")["state"], "failed"
        )
        failed = "/v1/requests/" + self.check(500, "POST", APP + "/call?entry=fail", b"why")["id"]
        self.assertIn("why", self.check(200, "GET", failed)["attempts"][1]["error"])
        self.check(202, "POST", failed + "/retry")
        self.check(500, "GET", failed + "/result?wait=60s")

        nap = (
            "/v1/requests/" + self.check(202, "POST", APP + "/call?entry=nap&async=1", b"99")["id"]
        )
        wait_until(
            lambda: self.server.get("/v1/logs", app="mirror", request=nap.split("/")[-1])["lines"],
            "it naps",
        )
        self.assertEqual(self.check(200, "GET", nap)["invocations"][0]["state"], "running")
        self.assertEqual(self.check(200, "DELETE", nap)["state"], "cancelled")
        self.check(409, "GET", nap + "/result")

    def watch_a_request_wait(self):
        request = (
            "/v1/requests/" + self.check(202, "POST", APP + "/call?entry=ask&async=true")["id"]
        )
        wait_until(lambda: self.check(200, "GET", request)["waits"], "it waits")
        self.assertEqual(self.check(202, "GET", request + "/result?wait=10ms")["state"], "running")
        self.check(400, "POST", request + "/buckets/events", b"no")
        self.check(204, "POST", request + "/buckets/answers?key=answer", b"yes")
        self.assertEqual(self.check(200, "GET", request + "/result?wait=60s"), b"yes")
        self.assertIn(b"event: end", self.check(200, "GET", request + "/events"))
        self.check(409, "POST", request + "/buckets/answers?key=answer", b"late")
