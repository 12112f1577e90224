"""The dashboard, in Chromium, against a real server.

With SAKIA_SCREENSHOTS naming a folder, the tests save pictures there, the manual's among them.
"""

import itertools
import json
import os
import re
import threading
import time
import unittest
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from browser import ENTER, TAB, Browser
from cluster_support import Cluster
from server_support import TOKEN, Server
from support import APPS, wait_until

SHOP = {
    "sakia.toml": """
        name = "shop"
        source = "shop.py"
        entry = "order"
        buckets.approvals.external = true
        triggers = [
          { bucket = "items", kind = "immediate", run = "reserve" },
          { bucket = "approvals", kind = "by_set", keys = ["order", "verdict"], run = "reserve" },
          { bucket = "reserved", kind = "dynamic_group", run = "charge" },
          { bucket = "declined", kind = "immediate", run = "notify" },
          { bucket = "sales", kind = "by_batch_size", size = 50, run = "report" },
        ]
        [functions]
        order.sends = ["items", "approvals"]
        reserve = { sends = ["reserved"], max_concurrency = 2 }
        charge = { sends = ["sales"], side_effects = true, on_failure = "declined" }
        notify = {}
        report = {}
    """,
    "shop.py": """
        import time, sakia

        @sakia.function
        def order(ctx):
            print("an order of the kind", ctx.input().text())
            if ctx.input().text() == "large":
                ctx.send("approvals", "", key="order")
            if ctx.input().text() == "empty":
                raise sakia.Fatal("the basket is empty")
            for _ in range(3):
                ctx.send("items", ctx.input())

        @sakia.function
        def reserve(ctx):
            time.sleep(0.02)
            ctx.send("reserved", ctx.input())

        @sakia.function
        def charge(ctx):
            time.sleep(0.01)
            if ctx.input().text() == "flaky" and ctx.attempt() < 3:
                raise TimeoutError("the bank does not answer")
            ctx.send("sales", "")

        notify = sakia.function(lambda ctx: None)
        report = sakia.function(lambda ctx: None)
    """,
}

EVIL = "<img src=x onerror=alert(1)>\"'&amp;</script><b id=evil>"
NAME = "<b id=evil>\"'&lt;%2F#?"
HOSTILE = {
    "sakia.toml": """
        name = NAME
        source = "app.py"
        entry = "obey"
        buckets.NAME.external = true
        triggers = [
          { bucket = NAME, kind = "by_set", keys = ["a", EVIL], run = NAME },
          { bucket = "again", kind = "immediate", run = "obey" },
        ]
        [functions]
        obey = { sends = [NAME, "again"], attempts = 2 }
        NAME = {}
    """.replace("NAME", json.dumps(NAME)).replace("EVIL", json.dumps(EVIL)),
    "app.py": f"""
        import os, time, sakia
        EVIL, NAME = {EVIL!r}, {NAME!r}

        @sakia.function
        def obey(ctx):
            exec(ctx.input().text())

        globals()[NAME] = sakia.function(lambda ctx: None)
    """,
}

# Lays out seeded graphs with cycles, and gives the first that breaks a rule.
LAYOUTS = """import("./dashboard/layout.js").then(({ layOut }) => {
  let seed = 1;
  const below = (n) => (seed = (seed * 48271) % 2147483647) % n;
  for (let round = 0; round < 300; ++round) {
    const nodes = Array.from({ length: 1 + below(14) }, () => ({
      width: 50 + below(99), height: 30 + below(99) }));
    const edges = Array.from({ length: below(25) }, () => ({
      from: below(nodes.length), to: below(nodes.length), port: 9 }));
    const { boxes, paths, width, height } = layOut(nodes, edges);
    const apart = (a, b) => a.x + a.width < b.x || a.y + a.height < b.y;
    const inside = (a) => a.x > 0 && a.y > 0 && a.x + a.width < width && a.y + a.height < height;
    const fits = (a) => inside(a) && boxes.every((b) => a === b || apart(a, b) || apart(b, a));
    if (!boxes.every(fits) || paths.join().includes("NaN")) return { nodes, edges };
  }
  return "all fit";
})"""


class Dashboard(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.browser = cls.enterClassContext(Browser())
        cls.shared = cls.enterClassContext(Server())
        cls.shared.deploy("shop", SHOP)

    def setUp(self):
        self.server = self.shared
        self.expected_failure = None
        self.browser.emulate(1280, 900)

    def tearDown(self):
        self.browser.evaluate("sessionStorage.clear()")
        self.browser.open("about:blank")
        for message in self.browser.take_console():
            self.assertRegex(message, f"Failed to load resource: .*({self.expected_failure})")
        requests = self.browser.take_requests()
        self.assertIn(f"{self.server.url}/dashboard/main.js", requests)
        for url in requests:
            self.assertTrue(url.startswith(f"{self.server.url}/") and TOKEN not in url, url)

    def sign_in(self, place="/", token=TOKEN):
        self.browser.open(f"{self.server.url}/#{place}")
        self.see("#sign-in", "token")
        self.browser.press(token + ENTER)

    def see(self, selector, *words):
        def texts():
            return self.browser.texts(selector)

        try:
            wait_until(lambda: any(all(w in t for w in words) for t in texts()), "it shows", 60)
        except AssertionError:
            self.fail(f"{selector} lacks {words}: {texts() or self.browser.texts('body')}")

    def tab_to(self, text):
        for _ in range(100):
            self.browser.press(TAB)
            if self.focus() == text:
                return
        self.fail(f"the keyboard does not reach {text}")

    def focus(self):
        return self.browser.evaluate("document.activeElement.textContent")

    def picture(self, name, width=1280, height=900, scheme="light"):
        if folder := os.environ.get("SAKIA_SCREENSHOTS"):
            self.browser.emulate(width, height, scheme)
            Path(folder, f"{name}.png").write_bytes(self.browser.screenshot())

    def call(self, app, body, status=200, **query):
        return self.server.call(app, body, **query).expect(status).headers["Sakia-Request-Id"]

    @contextmanager
    def customers(self):
        def shop():
            for kind in itertools.cycle(["plain"] * 4 + ["empty"] + ["plain"] * 3 + ["flaky"]):
                if done.wait(0.032):
                    return
                self.server.submit("shop", kind)

        done = threading.Event()
        thread = threading.Thread(target=shop)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def test_a_wrong_token_is_refused_and_the_right_one_kept(self):
        self.expected_failure = "401"
        for wrong in ("wrong", "ключ"):
            self.sign_in(token=wrong)
            self.see("#token-error", "does not accept")
            self.assertEqual(self.browser.evaluate("sessionStorage.length"), 0)
        self.picture("sign-in", 800, 600)
        self.browser.press(f" {TOKEN} {ENTER}")
        self.see("h1", "Overview")
        self.browser.open(f"{self.server.url}/?again")
        self.see("h2", "shop")
        self.assertEqual(self.browser.evaluate("[localStorage.length, document.cookie]"), [0, ""])
        self.browser.click("#sign-out")
        self.see("#sign-in", "token")
        self.assertNotIn("shop", self.browser.evaluate("document.body.textContent"))

    def test_no_apps_and_a_server_that_is_away(self):
        self.expected_failure = "ERR_CONNECTION|ERR_EMPTY|503"
        self.server = self.enterContext(Server())
        self.sign_in()
        self.see("main", "No apps yet", "sakia deploy")
        self.server.kill()
        self.see("#trouble", "does not answer")
        self.picture("away", 900, 600)
        self.server.start()
        self.server.deploy("shop", SHOP)
        self.see(".graph", "reserve")
        self.assertEqual(self.browser.texts("#trouble"), [])

    def test_the_graph_has_live_rates_and_queues(self):
        self.sign_in("/apps/shop")
        self.see(".bucket", "approvals", "by_set", "external")
        self.assertEqual(len(self.browser.texts(".node")), 10)
        self.assertEqual(len(self.browser.texts(".arrow")), 10)
        self.assertEqual(len(self.browser.texts(".arrow.on-failure")), 1)
        with self.customers():
            self.see(".function.busy", "reserve")
            self.see(".bucket", "sales", " held")
            wait_until(lambda: re.match("[1-9]", self.browser.texts(".rate")[0]), "it has a rate")
            if "SAKIA_SCREENSHOTS" in os.environ:
                time.sleep(7)
                self.picture("dashboard", 1280, 800)
                self.picture("app-dark", 1280, 1900, "dark")
                self.picture("app-narrow", 420, 1100)
        self.server.request("POST", "/v1/apps/shop/drain?timeout=1s")

        self.server.request("PATCH", "/v1/apps/shop", {"paused": True}).expect(200)
        self.addCleanup(self.server.request, "PATCH", "/v1/apps/shop", {"paused": False})
        for _ in range(3):
            self.server.submit("shop", "plain")
        self.see(".title", "paused")
        self.see(".function", "order", "3 queued")

    def test_a_frozen_page_stays_as_it_is(self):
        self.sign_in()
        self.see("h1", "Overview")
        self.browser.click("#freeze")
        request = self.call("shop", "plain")
        time.sleep(1.5)
        self.assertNotIn(request, self.browser.texts("main")[0])
        self.browser.click("#freeze")
        self.see("main", request)

    def test_the_layout_keeps_nodes_apart(self):
        self.browser.open(self.server.url)
        self.assertEqual(self.browser.evaluate(LAYOUTS), "all fit")

    def test_the_filter_leads_by_keyboard_to_a_failed_request(self):
        failed = self.call("shop", "empty", 500)
        self.call("shop", "plain")
        self.sign_in()
        self.see("tbody tr", "succeeded")
        self.picture("overview", 1440, 900, "dark")
        self.tab_to("failed")
        self.browser.press(ENTER)
        self.see("[aria-current=true]", "failed")
        self.assertEqual(set(self.browser.texts("tbody .badge")), {"failed"})

        self.tab_to(failed)
        self.see("tbody tr", self.call("shop", "empty", 500))
        self.assertEqual(self.focus(), failed)
        self.browser.press(ENTER)
        self.see("[data-key=error]", "the basket is empty")

    def test_a_timeline_shows_retries(self):
        request = self.call("shop", "flaky")
        self.sign_in(f"/requests/{request}")
        self.see(".timeline", "charge", "3 attempts")
        bars = self.browser.evaluate(
            "[...document.querySelectorAll('.timeline > :last-child rect')]"
            ".map(bar => [bar.dataset.state, bar.getBoundingClientRect().left])"
        )
        self.assertEqual([state for state, _ in bars], ["failed", "failed", "succeeded"])
        self.assertTrue(bars[0][1] < bars[1][1] < bars[2][1], bars)
        self.see("[data-key=failures] tr", "charge", "the bank does not answer")
        self.see("[data-key=log] tr", "order", "an order of the kind flaky")
        self.picture("request")

    def test_a_stuck_request_says_why_and_can_be_cancelled_and_retried(self):
        request = self.server.submit("shop", "large")
        self.sign_in()
        self.see("h1", "Overview")
        self.browser.click("#find-id")
        self.browser.press(request + ENTER)
        self.see("[data-key=waits] tr", "approvals", "verdict", "external")
        self.picture("stuck", scheme="dark")

        self.tab_to("Cancel")
        self.browser.press(ENTER)
        self.see(".title .badge", "cancelled")
        self.assertEqual(self.server.get(f"/v1/requests/{request}")["state"], "cancelled")
        self.browser.click("[data-action=retry]")
        self.see("[data-key=waits] tr", "verdict")
        put = f"/v1/requests/{request}/buckets/approvals?key=verdict"
        self.server.request("POST", put, b"yes").expect(204)
        self.see(".title .badge", "succeeded")
        self.assertEqual(self.browser.texts("main button"), [])

    def test_what_does_not_exist_is_named(self):
        self.expected_failure = "404|400"
        self.sign_in("/apps/absent")
        self.see("main", "Not found", "absent")
        self.browser.open(f"{self.server.url}/#/requests/{quote(NAME, safe='')}%")
        self.see("main", "Not found", "evil")
        self.assertEqual(self.browser.texts("#evil"), [])

    def test_hostile_text_stays_text(self):
        self.server = self.enterContext(Server())
        self.server.deploy(NAME, HOSTILE)
        code = "print(EVIL); os.write(1, b'\\xff' + b'w' * 9000); raise ValueError(EVIL)"
        failed = self.call(NAME, code, 500, **{f"param.{NAME}": EVIL})
        stuck = self.server.submit(NAME, "ctx.send(NAME, '', key='a')")
        self.sign_in()
        for place, sights in {
            "/": [
                ("#apps a", NAME),
                (".function", NAME),
                (".bucket", NAME),
                ("tbody tr", failed, EVIL),
            ],
            f"/apps/{quote(NAME, safe='')}": [
                ("h1", NAME),
                ("[data-key=Triggers]", NAME),
                ("[data-key=log]", EVIL),
            ],
            f"/requests/{stuck}": [("[data-key=waits]", NAME, "<img src=x")],
            f"/requests/{failed}": [
                (f"[data-key={card}]", EVIL) for card in ("error", "failures", "timeline", "log")
            ]
            + [(".facts", NAME, EVIL)],
        }.items():
            self.browser.open(f"{self.server.url}/#{place}")
            for sight in sights:
                self.see(*sight)
            self.assertEqual(self.browser.texts("#evil, main :is(img, script)"), [])
            self.assertEqual(self.browser.evaluate("document.documentElement.scrollWidth"), 1280)
            self.picture(f"hostile{len(place)}-{len(sights)}")

    def test_it_shows_a_tree_and_who_holds_what(self):
        cluster = self.enterContext(Cluster(1, settings={"epoch": "1s"}, namespaces=False))
        self.server = cluster.nodes[0]
        edge = cluster.add(parent="a", latency="20ms", storage="1MB")
        self.server.deploy("register", APPS / "register")
        wait_until(lambda: edge.call("register").json()["node"] == "b", "the edge has a replica")
        self.sign_in()
        self.see("[data-key=tree] tr", "a", "register/order (leader), register/notes")
        self.see("[data-key=tree] tr", "└", "20 ms", "register/order")
        self.picture("tree")
        self.browser.open(f"{self.server.url}/#/apps/register")
        self.see("[data-key=Collections] tr", "order", "strong", "a (leader), b")

    def test_it_follows_the_colour_scheme(self):
        self.browser.open(self.server.url)
        colours = {}
        for scheme in ("light", "dark"):
            self.browser.emulate(800, 600, scheme)
            colour = self.browser.evaluate("getComputedStyle(document.body).backgroundColor")
            colours[scheme] = int(colour.removeprefix("rgb(").partition(",")[0])
        self.assertTrue(colours["light"] > 200 and colours["dark"] < 50, colours)
