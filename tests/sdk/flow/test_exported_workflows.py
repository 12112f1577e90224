"""Apps whose graph is in their C++, under the command and on a server."""

import random
import shutil

from server_support import Server
from support import ROOT, TestCase, sakia

PAGERANK = ROOT / "examples/pagerank"
MANIFEST = 'name = "exported"\nworkflow = "app.cpp"\n'

# It behaves as the file `mode` in its folder says, so that one compile serves all tests.
CODE = r"""
#include <sakia/compose.hpp>
#include <sakia/export.hpp>
#include <unistd.h>
#include <fstream>
using namespace std::chrono_literals;

sakia::Workflow make() {
  std::string mode, outside;
  std::ifstream{"mode"} >> mode >> outside;
  if (mode == "throw") throw std::runtime_error{"no graph today"};
  if (mode == "crash") __builtin_trap();
  if (mode == "exit") _exit(0);
  const std::string sees = access(outside.c_str(), F_OK) == 0 ? "sees" : "is blind";
  sakia::Workflow flow{"other", {.env = {{"SEES", sees}, {"A", "code"}, {"B", "\"\\\n"}}}};
  if (mode == "flags") return sakia::Workflow{"other", {.flags = {"-O3"}}};
  const auto fan = [](sakia::Context& ctx) {
    for (const char* key : {"B", "SEES", "A"}) ctx.send("set", std::getenv(key), {.key = key});
  };
  const auto join = [](sakia::Context& ctx) {
    for (const auto& input : ctx.inputs()) ctx.send("parts", std::string{input.text()} + ";");
  };
  flow.function("fan", fan).sends("set").timeout(1500001us).attempts(mode == "zero" ? 0 : 2);
  flow.function("join", join).on("set", sakia::by_set({"SEES", "A", "B"}).rerun("fan", 1s))
      .sends("parts").writes("state");
  flow.function("show").source(mode == "far" ? "../show.py" : "show.py")
      .on("parts", sakia::dynamic_group());
  flow.collection("state", sakia::Consistency::strong, {.ttl = std::chrono::hours{1}});
  if (mode != "twice") return flow;
  sakia::Workflow outer{"outer"}, script{"script"};
  script.function("name").source("name.js").sends("set");
  script.function("show").source("show.py").on("set");
  sakia::add_step(outer, "first", flow, {.reply_to = "set"});
  sakia::add_step(outer, "second", flow).on("set");
  sakia::add_step(outer, "third", script).on("set", sakia::by_name("never"));
  return outer;
}
SAKIA_WORKFLOW(make());
"""
SHOW = """
import sakia
@sakia.function
def show(ctx): ctx.reply("".join(each.text() for each in ctx.inputs()))
"""
NAME = 'export const name = (ctx) => ctx.send("set", ctx.function_name());'


def ranks_of(links):
    count = max(map(max, links)) + 1
    targets = [[to for source, to in links if source == page] for page in range(count)]
    ranks = [1 / count] * count
    for _ in range(200):
        old, ranks = ranks, [0.15 / count] * count
        for page, own in enumerate(targets):
            for to in own or range(count):
                ranks[to] += 0.85 * old[page] / (len(own) or count)
    return ranks


class Exported(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(Server())

    def files(self, mode):
        manifest = MANIFEST + '[env]\nA = "manifest"\n'
        code = {"app.cpp": CODE, "show.py": SHOW, "name.js": NAME}
        return {"sakia.toml": manifest, "mode": mode} | code

    def local(self, mode):
        for name, text in self.files(mode).items():
            self.write(name, text)
        return self.folder

    def test_pagerank_is_right_under_the_command_and_on_a_server(self):
        draw = random.Random(1).randrange
        links = [(draw(90), draw(100)) for _ in range(400)]
        text = "".join(f"{source} {to}\n" for source, to in links).encode()
        done = sakia("run", PAGERANK, "--input", self.write("links.txt", text))
        found = [
            (int(page), float(rank)) for page, rank in map(bytes.split, done.stdout.splitlines())
        ]
        self.assertEqual([rank for _, rank in found], sorted((r for _, r in found), reverse=True))
        for (_, rank), right in zip(sorted(found), ranks_of(links), strict=True):
            self.assertAlmostEqual(rank, right, 6)

        copy = shutil.copytree(PAGERANK, self.folder / "pagerank")
        self.assertEqual(sakia("deploy", copy, env=self.server.client_env).returncode, 0)
        request = self.server.submit("pagerank", text)
        self.server.kill()
        self.server.start()
        self.assertEqual(self.server.result(request).expect(200).body, done.stdout)
        self.assertIn(b"line 2 is not", self.server.call("pagerank", b"1 2\n3\n").expect(500).body)

    def test_the_command_checks_and_draws_it(self):
        self.assertIn(b"pagerank is valid", sakia("check", PAGERANK).stdout)
        drawing = sakia("graph", PAGERANK, "--format", "dot").stdout
        for name in (b"read_links", b"sort.merge", b"sort_2.merge", b"loop.next"):
            self.assertIn(name, drawing)

    def test_a_server_makes_the_graph_inside_the_sandbox(self):
        mode = f"plain {self.write('outside', '')}"
        self.assert_prints(sakia("run", self.local(mode)), b'sees;manifest;"\\\n;')
        self.server.deploy("exported", self.files(mode))
        self.assertEqual(self.server.call("exported").body, b'is blind;manifest;"\\\n;')

    def test_a_workflow_is_a_step_twice_on_a_server(self):
        self.server.deploy("exported", self.files("twice nothing"))
        self.assertEqual(self.server.call("exported").body, b'is blind;manifest;"\\\n;')
        self.assertEqual(self.server.call("exported", entry="third").body, b"name")
        keys = sakia("keys", "exported", "first/state", env=self.server.client_env)
        self.assertEqual(keys.returncode, 0, keys.stderr)

    def test_mistakes_are_refused_with_their_cause(self):
        for mode, cause in {
            "throw": "no graph today",
            "crash": "cannot get the workflow: its code",
            "exit": "exited before it had made one",
            "flags": "set them in sakia.toml",
            "zero": "must be at least 1",
        }.items():
            with self.subTest(mode):
                self.assert_fails(sakia("check", self.local(mode)), 2, "sakia.toml:2", cause)
                refusal = self.server.upload("wrong", self.files(mode)).expect(400)
                self.assertIn(cause, refusal.json()["detail"])
        refusal = self.server.upload("wrong", self.files("far")).expect(400)
        self.assertIn("outside the app's folder", refusal.json()["detail"])
        self.write("app.cpp", "")
        self.assert_fails(sakia("check", self.folder), 2, "no SAKIA_WORKFLOW")
