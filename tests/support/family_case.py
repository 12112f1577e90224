"""What tests of child requests and partial results share. They use the app `family`."""

import contextlib
import json

from support import APPS, TestCase, wait_until

FAMILY = APPS / "family"


def files_of(name, has_javascript=False):
    """The app under that name."""
    files = {file.name: file.read_text() for file in FAMILY.glob("*.*")}
    lines = files["sakia.toml"].replace('"family"', f'"{name}"').splitlines(keepends=True)
    files["sakia.toml"] = "".join(line for line in lines if has_javascript or ".js" not in line)
    return files


def plan(*calls, **more):
    return json.dumps({"calls": calls, **more}).encode()


def read_events(response):
    """Each server-sent event as a dict of its fields."""
    event = {}
    for line in iter(response.readline, b""):
        name, _, value = line.decode().removesuffix("\n").partition(": ")
        if name == "data" and name in event:
            event[name] += "\n" + value
        elif name:
            event[name] = value
        elif event:
            yield event
            event = {}


def gist(event):
    """Such as `("message", "1", "text")`."""
    kind = event.get("event", "message")
    return kind, event.get("attempt"), event["data"] if kind in ("message", "base64") else None


class FamilyCase(TestCase):
    """`self.server` is a server or a gateway."""

    def gate(self, name="gate"):
        return str(self.folder / name)

    def deploy(self, name):
        """The app cannot be loaded while the file NAME.away exists."""
        files = files_of(name)
        away = str(self.folder / f"{name}.away")
        files["family.py"] += f"\nassert not Path({away!r}).exists()\n"
        self.server.deploy(name, files)

    def starts_at(self, name="gate"):
        """The IDs of the requests that have come to that gate, once for each attempt."""
        file = self.folder / f"{name}.starts"
        return file.read_text().split() if file.exists() else []

    def await_starts(self, count=1, name="gate"):
        wait_until(lambda: len(self.starts_at(name)) >= count, f"{count} have come to {name}")
        return self.starts_at(name)

    def open(self, name="gate"):
        (self.folder / name).touch()

    def submit(self, *calls, **more):
        return self.server.submit("family", plan(*calls, **more), entry="parent")

    def count_of(self, name, app="family"):
        body = json.dumps({"name": name}).encode()
        return int(self.server.call(app, body, entry="read").expect(200).body)

    def describe(self, request):
        return self.server.get(f"/v1/requests/{request}")

    def await_state(self, request, state):
        wait_until(lambda: self.describe(request)["state"] == state, f"{request} is {state}")

    def await_erased(self, request):
        path = f"/v1/requests/{request}"
        wait_until(lambda: self.server.request("GET", path).status == 404, f"{request} is erased")

    def await_sweep(self, app):
        """Until the app's children that have ended by now, and that no parent needs, are erased."""
        self.open("sweep")
        body = plan({"gate": self.gate("sweep"), "reply_to": "parts"})
        self.server.call(app, body, entry="parent").expect(200)
        self.await_erased(self.starts_at("sweep")[-1])

    def talk(self, **what):
        return self.server.submit("family", json.dumps(what).encode(), entry="talk")

    def follow(self, request, after=None):
        connection = self.enterContext(contextlib.closing(self.server.connect()))
        headers = {"Authorization": f"Bearer {self.server.token}"}
        if after is not None:
            headers["Last-Event-ID"] = after
        connection.request("GET", f"/v1/requests/{request}/events", headers=headers)
        response = self.enterContext(connection.getresponse())
        self.assertEqual(response.status, 200)
        self.assertEqual(response.headers["Content-Type"], "text/event-stream")
        return read_events(response)
