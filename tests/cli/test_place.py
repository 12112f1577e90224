"""`sakia place` and `sakia simulate`, as users call them."""

import copy
import json
import random

from support import ROOT, TestCase, sakia

EXAMPLE = ROOT / "examples/placement/travel.json"
POLICIES = ("exact", "greedy", "local", "cloud-only", "cloud-data")
LINK = {"storage_mb": 100, "latency_ms": 20, "bandwidth_mb_s": 12.5}
SMALL = {
    "alpha": 0.01,
    "nodes": [{"name": "cloud", "speed": 4}, {"name": "edge1", "parent": "cloud", **LINK}],
    "collections": [
        {"name": "seats", "size_mb": 10, "consistency": "strong"},
        {"name": "photos", "size_mb": 80, "consistency": "eventual"},
    ],
    "functions": [{"name": "book", "time_ms": 8, "reads": ["photos"], "writes": ["seats"]}],
    "demand": [{"function": "book", "node": "edge1", "rate": 5}],
}

# Which entry changes, how, and words of the message.
MISTAKES = [
    ("nodes", 0, {"parent": "edge1"}, ["cycle", '"cloud"', '"edge1"']),
    ("nodes", 1, {"parent": "edge1"}, ["cycle", '"edge1" > "edge1"']),
    ("nodes", 1, {"parent": None}, ["two roots", '"cloud" and "edge1"']),
    ("nodes", 1, {"parent": "clod"}, ['unknown node "clod"; did you mean "cloud"?']),
    ("nodes", 1, {"name": "cloud"}, ['node "cloud": another node']),
    ("nodes", 1, {"latency_ms": -1}, ['node "edge1": "latency_ms" is -1', "negative"]),
    ("nodes", 1, {"speed": 0}, ['"speed" is 0', "more than zero"]),
    ("nodes", 1, {"storage_mb": "100"}, ['"storage_mb" takes a number']),
    ("nodes", 1, {"storage": 5}, ['unknown key "storage"; did you mean "storage_mb"?']),
    ("nodes", 1, {"bandwidth_mb_s": None}, ['"bandwidth_mb_s" is missing']),
    ("nodes", 0, {"storage_mb": 5}, ['node "cloud": the root has no']),
    ("collections", 0, {"size_mb": 1e300}, ['collection "seats"', "between"]),
    ("collections", 0, {"consistency": "weak"}, ['"weak" is not a consistency']),
    ("collections", 1, {"consistency": "strong"}, ['"book"', "two strong", '"seats" and "photos"']),
    ("functions", 0, {"reads": ["fotos"]}, ['function "book": unknown collection "fotos"']),
    ("functions", 0, {"reads": "photos"}, ['"reads" takes a list']),
    ("demand", 0, {"function": "bok"}, ['unknown function "bok"']),
    ("demand", 0, {"node": "edge2"}, ['unknown node "edge2"']),
    ("demand", 0, {"rate": -5}, ['"book" from "edge1": "rate" is -5']),
]


def crowded():
    """Many knapsacks that depend on each other, which the solver cannot prove optimal soon."""
    dice = random.Random(1)
    edges = [{"name": f"e{i}", "parent": "cloud", **LINK, "latency_ms": 5} for i in range(40)]
    hub = {"name": "hub", "parent": "cloud", **LINK, "latency_ms": 40}
    names = [f"c{i}" for i in range(60)]
    return {
        "nodes": [{"name": "cloud"}, hub, *({**edge, "parent": "hub"} for edge in edges)],
        "collections": [
            {"name": c, "size_mb": dice.uniform(10, 40), "consistency": "eventual"} for c in names
        ],
        "functions": [{"name": c, "time_ms": 1, "reads": dice.sample(names, 3)} for c in names],
        "demand": [
            {"function": dice.choice(names), "node": f"e{i % 40}", "rate": dice.random()}
            for i in range(2000)
        ],
    }


class Case(TestCase):
    def answer(self, command, instance, *options):
        done = sakia(command, "-", "--json", *options, stdin=json.dumps(instance).encode())
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)


class Place(Case):
    def test_the_objective_is_the_models(self):
        most = 5 * ((40 + 8 / 4) + (40 + 6400))
        for policy, site, ms in (
            ("exact", "edge1", 8),
            ("greedy", "edge1", 8),
            ("cloud-only", "cloud", 42),
            ("cloud-data", "cloud", 42),
        ):
            plan = self.answer("place", SMALL, "--policy", policy)
            self.assertAlmostEqual(plan["objective"], 5 * ms / most + 0.01 / 2, 12)
            self.assertEqual(plan["replicas"], {"seats": [site], "photos": [site]})
            self.assertEqual(plan["leaders"], {"seats": site})
            self.assertEqual(
                plan["schedule"], [{"function": "book", "from": "edge1", "runs_on": site}]
            )

    def test_a_person_gets_tables_or_a_tree(self):
        text = sakia("place", EXAMPLE, "--policy", "exact").stdout.decode()
        self.assertRegex(text, r"Gap +0%: this is the optimum")
        self.assertRegex(text, r"seats +10 +strong +\w+ +\w+")
        self.assertRegex(text, r"FUNCTION +FROM +CALLS/S +RUNS ON +MS")
        tree = sakia("place", EXAMPLE, "--tree").stdout.decode()
        self.assertRegex(tree, r"│  └─ lyon +\d+ of 100")
        self.assertEqual(tree.count("seats (leader)"), 1)

    def test_names_stay_text(self):
        name = 'a\x1b[2J\n"é'
        instance = json.loads(json.dumps(SMALL).replace('"edge1"', json.dumps(name)))
        self.assertEqual(self.answer("place", instance)["leaders"], {"seats": name})
        for options in [], ["--tree"]:
            done = sakia("place", "-", *options, stdin=json.dumps(instance).encode())
            self.assertIn("é".encode(), done.stdout)
            self.assertNotIn(b"\x1b", done.stdout)

    def test_nothing_to_place_is_no_mistake(self):
        for instance in {"nodes": [{"name": "cloud"}]}, SMALL | {"demand": [], "alpha": 0}:
            for policy in POLICIES:
                self.assertEqual(self.answer("place", instance, "--policy", policy)["objective"], 0)
            self.assertEqual(
                {run["calls"] for run in self.answer("simulate", instance)["runs"]}, {0}
            )

    def test_exact_stops_at_its_limits_with_a_plan_and_a_gap(self):
        greedy = self.answer("place", crowded())["objective"]
        for limit, value in ("time-limit", "1s"), ("memory-limit", "1MB"):
            plan = self.answer("place", crowded(), "--policy", "exact", f"--{limit}", value)
            self.assertEqual(plan["status"], limit)
            self.assertTrue(0 < plan["gap"] < 1)
            self.assertLessEqual(plan["objective"], greedy)

    def test_each_mistake_is_named(self):
        for key, index, change, words in MISTAKES:
            with self.subTest(change):
                instance = copy.deepcopy(SMALL)
                instance[key][index] |= change
                file = self.write("bad.json", json.dumps(instance))
                self.assert_fails(sakia("place", file), 2, "bad.json", *words)
        self.assert_fails(sakia("place", self.folder / "none.json"), 2, "none.json")
        self.assert_fails(sakia("place", EXAMPLE, "--policy", "best"), 2, '"best" is not a policy')

    def test_files_as_people_save_them(self):
        text = json.dumps(SMALL, indent=1)
        clean = sakia("place", "-", stdin=text.encode()).stdout
        saved = ("\n" + text + "\n\n").replace("\n", "\r\n").encode("utf-8-sig")
        self.assert_prints(sakia("place", "-", stdin=saved), clean)
        self.assert_prints(sakia("place", "-", stdin=text.encode("utf-16")), clean)
        for content, words in (
            (text.encode("utf-16-le"), "UTF-16"),
            (text.replace("edge1", "é").encode("latin-1"), "UTF-8"),
            (b"", "not valid JSON"),
            (b"[" * 100_000, "more than 32 deep"),
            (b'{\n"nodes": [,]}', "line 2"),
            (b'{"demand": [], "demand": []}', '"demand" stands twice'),
        ):
            self.assert_fails(sakia("place", "-", stdin=content), 2, words)


class Simulate(Case):
    def test_all_policies_get_the_same_calls(self):
        runs = self.answer("simulate", json.loads(EXAMPLE.read_text()), "--duration", "70s")["runs"]
        self.assertEqual(tuple(run["policy"] for run in runs), POLICIES)
        self.assertEqual(len({run["calls"] for run in runs}), 1)
        settled = [run["timeline"][-1]["mean_ms"] for run in runs]
        self.assertLess(max(settled[:3]), min(settled[3:]) / 2)

    def test_a_strong_write_can_be_charged_for_its_replicas(self):
        instance = {
            "nodes": SMALL["nodes"],
            "collections": [{"name": "seats", "size_mb": 1, "consistency": "strong"}],
            "functions": [{"name": "book", "time_ms": 1, "writes": ["seats"]}],
            "demand": [{"function": "book", "node": "edge1", "rate": 5}],
        }
        for more, ms in (((), 1), (("--charge-writes",), 41)):
            for run in self.answer("simulate", instance, *more)["runs"][:3]:
                self.assertAlmostEqual(run["timeline"][-1]["mean_ms"], ms, 2, run["policy"])

    def test_a_seed_gives_one_run(self):
        def output(*options):
            done = sakia(
                "simulate",
                EXAMPLE,
                "--policy",
                "greedy",
                "--policy",
                "local",
                "--duration",
                "70s",
                "--mobile",
                *options,
            )
            self.assertRegex(done.stdout.decode(), r"POLICY +CALLS.*\ngreedy .*\nlocal ")
            return done.stdout

        self.assertEqual(output(), output("--seed", 1))
        self.assertNotEqual(output(), output("--seed", 2))

    def test_moving_data_can_be_charged(self):
        free, charged = (
            self.answer("simulate", SMALL, "--policy", "greedy", *options)["runs"][0]["mean_ms"]
            for options in ([], ["--charge-moves"])
        )
        # For 6.4 s of 240, while the photos move, calls take 34 ms longer.
        self.assertAlmostEqual(charged - free, 34 * 6.4 / 240, delta=0.5)

    def test_too_much_is_refused(self):
        self.assert_fails(sakia("simulate", EXAMPLE, "--window", "1ms"), 2, "--window")
        done = sakia("simulate", EXAMPLE, "--duration", "80000h", "--window", "1h")
        self.assert_fails(done, 2, "calls, the limit")
