"""Each mistake in sakia.toml gets one message, with its line, before anything is compiled."""

from support import TestCase, sakia

SOUND = """\
name = "app"
source = "app.cpp"
entry = "split"

[functions.split]
sends = ["chunks"]
timeout = "2s"

[functions.count]
attempts = 2

[[triggers]]
bucket = "chunks"
kind = "by_set"
keys = ["a", "b"]
run = "count"
rerun = { source = "split", after = "100ms" }

[env]
LANG = "C"

[buckets.chunks]
external = true
"""

# What is replaced, by what, the line to blame, and words of the message.
MISTAKES = [
    ("entry =", "entyr =", 3, 'unknown key "entyr" in the app; did you mean "entry"?'),
    ('entry = "split"', "", 1, 'needs the key "entry"'),
    ('entry = "split"', 'entry = "spilt"', 3, '"spilt"; did you mean "split"?'),
    ('name = "app"', 'name = ""', 1, "not empty"),
    ('name = "app"', "name = 7", 1, "text in quotes"),
    ('name = "app"', "name = app", 1, "not valid TOML"),
    ('"app.cpp"', "[]", 2, "names no file"),
    ('"app.cpp"', "[1]", 2, "a path in quotes"),
    ('"app.cpp"', '"absent.cpp"', 2, "absent.cpp: No such file"),
    ('"app.cpp"', '"absent.so"', 2, "absent.so: No such file"),
    ('"app.cpp"', '"absent.py"', 2, "absent.py: No such file"),
    ('"app.cpp"', '"app.cpp"\npython = ""', 3, '"python" of the app'),
    ('"app.cpp"', '"app.ts"', 2, ".js or .mjs"),
    ('"app.cpp"', '["app.cpp", "app.hpp"]', 2, "headers need no mention"),
    ('source = "app.cpp"', "", 5, '"split" has no code'),
    ('"app.cpp"', '"app.cpp"\nflags = "-O3"', 3, "must be a list"),
    ('"app.cpp"', '"app.cpp"\nflags = [""]', 3, '"flags" of the app cannot hold ""'),
    ('"app.cpp"', '"app.cpp"\nmax_invocations = 0', 3, "at least 1"),
    ("[functions.count]", "[function.count]", 9, 'did you mean "functions"?'),
    ("[functions.count]", "[functions.split]", 9, "not valid TOML"),
    ("[functions.count]", "[[functions.count]]", 9, "must be a table"),
    ("sends =", "send =", 6, 'in function "split"; did you mean "sends"?'),
    ('["chunks"]', '"chunks"', 6, "must be a list"),
    ('"2s"', "2", 7, 'such as "2s"'),
    ('"2s"', '"2 seconds"', 7, '"2 seconds" is not a duration'),
    ('"2s"', '"0s"', 7, "longer than zero"),
    ("attempts = 2", "attempts = -1", 10, "at least 1"),
    ("attempts = 2", "attempts = 4294967297", 10, "at most 4294967295"),
    ("attempts = 2", "attempts = 2.5", 10, "whole number"),
    ("attempts = 2", "max_concurrency = 0", 10, "at least 1"),
    ("attempts = 2", 'side_effects = "true"', 10, "true or false"),
    ("attempts = 2", 'on_failure = ""', 10, "not empty"),
    ("attempts = 2", 'writes = ["t"]', 10, "no [collections.NAME] table"),
    ("[[triggers]]", "[triggers]", 12, "start each with [[triggers]]"),
    ("[[triggers]]", "[[trigger]]", 12, 'did you mean "triggers"?'),
    ("bucket =", "bukcet =", 13, 'did you mean "bucket"?'),
    ('bucket = "chunks"', 'bucket = "chunk"', 13, 'did you mean "chunks"?'),
    ('"by_set"', '"byset"', 14, 'did you mean "by_set"?'),
    ("keys =", "kyes =", 15, 'did you mean "keys"?'),
    ('["a", "b"]', "[1, 2]", 15, "text in quotes"),
    ('run = "count"', "", 12, 'needs the key "run"'),
    ('run = "count"', 'run = "cuont"', 16, 'did you mean "count"?'),
    ("rerun =", "re_run =", 17, 'did you mean "rerun"?'),
    ('source = "split"', 'source = "splat"', 17, 'did you mean "split"?'),
    ("after =", "afterwards =", 17, 'did you mean "after"?'),
    (', after = "100ms"', "", 17, 'needs the key "after"'),
    ('"100ms"', '"0ms"', 17, "longer than zero"),
    ('"C"', "1", 20, "text in quotes"),
    ("LANG", '"A=B"', 20, 'without "="'),
    ("LANG", "a." * 200_000 + "a", 20, "more than 1000 dots"),
    ("LANG", '",".' * 200_000 + "a", 20, "more than 1000 dots"),
    ('"C"', ("{" + "a." * 900 + "a = ") * 250 + "1" + "}" * 250, 20, "more than 1000 dots"),
    ('"C"', "[" + "1," * 500_000 + "]", 20, "limit of 500000 keys, values and tables"),
    ('"C"', "[" * 200_000, 20, "not valid TOML"),
    ("[env]", "[[routes]]", 20, 'unknown key "LANG" in this route'),
    ('"app.cpp"', '"app.cpp"\nwarm = -1', 3, "at least 0"),
    ('"app.cpp"', '"app.cpp"\nwarm = 3\nmax_executors = 2', 3, 'at most "max_executors"'),
    ('"app.cpp"', '"app.cpp"\nidle = "0s"', 3, "longer than zero"),
    ('"app.cpp"', '"app.cpp"\nlimits = { memory = "1 gig" }', 3, "not a size"),
    ("[buckets.chunks]", "[buckets.chnuks]", 22, 'no trigger watches it; did you mean "chunks"?'),
    ("[buckets.chunks]", '[buckets.""]', 22, "not empty"),
    ("[buckets.chunks]", "[bucket.chunks]", 22, 'did you mean "buckets"?'),
    ("[buckets.chunks]", "[[buckets]]", 22, "such as [buckets.NAME]"),
    ("[buckets.chunks]", "[buckets]", 23, "such as [buckets.NAME]"),
    ("external =", "extrenal =", 23, 'in bucket "chunks"; did you mean "external"?'),
    ("external = true", 'external = "yes"', 23, "true or false"),
]


class Manifest(TestCase):
    def setUp(self):
        super().setUp()
        self.write("app.cpp", "#error this must not be compiled")

    def test_mistakes(self):
        for old, new, line, words in MISTAKES:
            with self.subTest(old=old, new=new[:40]):
                self.assertIn(old, SOUND)
                file = self.write("sakia.toml", SOUND.replace(old, new, 1).encode())
                for command in ("check", "run"):
                    done = sakia(command, self.folder)
                    self.assert_fails(done, 2, f"sakia: {file}:{line}: ", words)
                    self.assertEqual(done.stderr.count(b"\n"), 1, done.stderr)

    def test_files_as_people_save_them_mean_the_same(self):
        right = sakia("graph", self.write("sakia.toml", SOUND), check=True).stdout
        self.assertIn(b"by_set keys=a,b", right)
        for saved in [
            SOUND.replace("\n", "\r\n"),
            "\ufeff" + SOUND,
            SOUND.replace("\n", " \t\n\n"),
            SOUND.rstrip(),
        ]:
            self.write("sakia.toml", saved.encode())
            self.assert_prints(sakia("graph", self.folder), right)

    def test_a_table_makes_a_bucket_that_no_function_sends_to(self):
        unfed = SOUND.replace('sends = ["chunks"]', "")
        arrow = b'outside -.->|"external"| b0'
        self.assertIn(arrow, sakia("graph", self.write("sakia.toml", unfed), check=True).stdout)
        dot = sakia("graph", self.folder, "--format", "dot", check=True).stdout
        self.assertIn(b'outside -> b0 [label="external", style=dashed]', dot)

        self.write("sakia.toml", unfed.replace("external = true", ""))
        drawing = sakia("graph", self.folder, check=True).stdout
        self.assertIn(b'b0[("chunks")]', drawing)
        self.assertNotIn(b"outside", drawing)

        self.write("sakia.toml", unfed.partition("[buckets")[0])
        self.assert_fails(sakia("graph", self.folder), 2, '"chunks"', "no [buckets.NAME] table")

    def test_another_encoding_is_named_as_the_cause(self):
        for encoding in ("utf-16", "utf-16-le", "latin-1"):
            self.write("sakia.toml", (SOUND + "# größe\n").encode(encoding))
            self.assert_fails(sakia("check", self.folder), 2, "save the file as UTF-8")
        self.write("sakia.toml", SOUND.replace("\n", "\r").encode())
        self.assert_fails(sakia("check", self.folder), 2, "CR alone")

    def test_an_empty_or_absent_manifest(self):
        self.assert_fails(sakia("check", self.folder / "absent"), 2, "absent/sakia.toml", "new")
        self.assert_fails(sakia("check", self.write("sakia.toml", "")), 2, 'the key "name"')

    def test_a_rerun_that_cannot_happen_is_a_warning(self):
        self.write("sakia.toml", SOUND.replace('timeout = "2s"', "attempts = 1"))
        self.assertIn(b':17: "rerun" has no effect', sakia("check", self.folder).stderr)
