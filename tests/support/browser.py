"""Headless Chromium, driven through ChromeDriver's WebDriver protocol."""

import base64
import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Self

from support import PATIENCE, wait_until

ENTER, TAB = "\ue007", "\ue004"
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--hide-scrollbars",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


class Browser:
    """Use it in `with`, or with `enterClassContext`. It can reach 127.0.0.1 alone."""

    def __enter__(self) -> Self:
        self._temporary = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        folder = Path(self._temporary.name)
        with (folder / "log").open("wb") as log:
            self._driver = subprocess.Popen(
                ["chromedriver", "--port=0"],
                stdout=log,
                env=os.environ | dict.fromkeys(("HOME", "TMPDIR"), str(folder)),
                start_new_session=True,
            )
        try:
            self._start_session(folder)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        os.killpg(self._driver.pid, signal.SIGKILL)
        self._driver.wait()
        self._temporary.cleanup()

    def _start_session(self, folder: Path) -> None:
        def port() -> list[str]:
            return re.findall(r"successfully on port (\d+)\.", (folder / "log").read_text())

        wait_until(port, "ChromeDriver listens")
        self._port = int(port()[0])
        self._path = "/session"
        wishes = {
            "goog:chromeOptions": {
                "binary": shutil.which("chromium"),
                "args": [*FLAGS, f"--user-data-dir={folder / 'profile'}"],
            },
            "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
        }
        self._path += "/" + self._post("", capabilities={"alwaysMatch": wishes})["sessionId"]

    def _post(self, path: str, **body: object) -> Any:
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=PATIENCE)
        try:
            connection.request("POST", self._path + path, json.dumps(body))
            response = connection.getresponse()
            value = json.load(response)["value"]
        finally:
            connection.close()
        if response.status != 200:
            raise AssertionError(value["message"])
        return value

    def _devtools(self, name: str, **parameters: object) -> Any:
        return self._post("/goog/cdp/execute", cmd=name, params=parameters)

    def open(self, url: str) -> None:
        self._post("/url", url=url)

    def evaluate(self, expression: str, *arguments: object) -> Any:
        """A promise is awaited."""
        return self._post("/execute/sync", script=f"return {expression}", args=arguments)

    def texts(self, selector: str) -> list[str]:
        """Of the elements that match and are shown."""
        shown = "[...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
        return self.evaluate(f"{shown}.map(e => e.textContent)", selector)

    def click(self, selector: str) -> None:
        [element] = self._post("/element", using="css selector", value=selector).values()
        self._post(f"/element/{element}/click")

    def press(self, keys: str) -> None:
        """Types wherever the focus is."""
        strokes = [{"type": way, "value": key} for key in keys for way in ("keyDown", "keyUp")]
        self._post("/actions", actions=[{"type": "key", "id": "keys", "actions": strokes}])

    def emulate(self, width: int, height: int, scheme: str = "light") -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self._devtools("Emulation.setDeviceMetricsOverride", **size)
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self._devtools("Emulation.setEmulatedMedia", features=[feature])

    def screenshot(self) -> bytes:
        """A PNG."""
        return base64.b64decode(self._devtools("Page.captureScreenshot")["data"])

    def take_console(self) -> list[str]:
        """The messages since the last call."""
        return [entry["message"] for entry in self._post("/se/log", type="browser")]

    def take_requests(self) -> list[str]:
        """The URLs that web pages have asked for since the last call."""
        entries = self._post("/se/log", type="performance")
        events = [json.loads(entry["message"])["message"] for entry in entries]
        sent = [x["params"] for x in events if x["method"] == "Network.requestWillBeSent"]
        return [x["request"]["url"] for x in sent if x["documentURL"].startswith("http")]
