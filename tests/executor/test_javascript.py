"""Functions in JavaScript, in workflows."""

import json
import random
from datetime import UTC, datetime

import msgpack
from server_support import Server
from support import TestCase, sakia

ONE = (
    'name = "one"\nsource = "app.js"\nentry = "f"\n[functions.f]\nattempts = 2\nsends = ["kept"]\n'
)


def random_value(dice, depth=0):
    size = dice.choice([0, 1, 15, 16, 31, 32, 255, 256, 70_000 if depth == 1 else 3])
    makers = [
        lambda: dice.choice([None, True, False, 0.5, -1e300]),
        lambda: dice.choice([1, -1]) * 2 ** dice.randrange(64) - dice.randrange(2) * (size > 0),
        lambda: "é" * (size // 2) + "x" * (size % 2),
        lambda: dice.randbytes(size),
        lambda: datetime.fromtimestamp(
            dice.randrange(-(2**33), 2**35) + dice.choice([0, 0.5]), UTC
        ),
        lambda: [random_value(dice, depth + 1) for _ in range(size % 20)],
        lambda: {f"key {n}": random_value(dice, depth + 1) for n in range(size % 20)},
        lambda: {n: n for n in range(size % 300)},
    ]
    value = dice.choice(makers[: 8 if depth < 3 else 5])()
    return max(value, -(2**63)) if type(value) is int else value


class JavaScript(TestCase):
    def run_one(self, code, *arguments, **options):
        self.write("sakia.toml", ONE)
        self.write("app.js", code)
        return sakia("run", self.folder, *(arguments or ("--text", "x")), **options)

    def test_a_workflow_of_two_languages(self):
        self.write(
            "sakia.toml",
            """
            name = "both"
            python = "/usr/bin/python3"
            source = ["app.js", "app.py"]
            entry = "split"
            triggers = [
              { bucket = "words", kind = "immediate", run = "measure" },
              { bucket = "sizes", kind = "immediate", run = "double" },
              { bucket = "doubled", kind = "dynamic_join", run = "join" },
            ]
            [functions]
            split = { sends = ["words", "doubled", "table"] }
            measure = { sends = ["sizes"] }
            double = { sends = ["doubled"] }
            join = {}
            """,
        )
        self.write(
            "app.py",
            """
            import sakia

            @sakia.function
            def measure(ctx):
                ctx.send_value("sizes", {"size": ctx.input().size()}, key=ctx.input().key())
            """,
        )
        self.write(
            "app.js",
            """
            import { setTimeout } from "node:timers/promises";

            export function split(ctx) {
              const words = ctx.input().text().split(" ");
              words.forEach((word, at) => ctx.send("words", word, { key: sakia.ordinal(at) }));
              ctx.expect("doubled", words.length);
              ctx.send("table", ctx.param("by"), { key: "factor", persist: true });
            }
            export async function double(ctx) {
              await setTimeout(ctx.input().as().size);
              const factor = Number(ctx.get("table", "factor").text());
              const options = { key: ctx.input().key(), event_time: new Date(5), delay: 1 };
              ctx.send_value("doubled", ctx.input().as().size * factor, options);
            }
            export const join = (ctx) => {
              console.log("joining");
              const absent = [ctx.get("table", "none"), ctx.param("none"), ctx.cancelled()];
              const seen = [ctx.load("table", "factor").text(), +ctx.input().event_time()];
              seen.push(...absent);
              ctx.reply(JSON.stringify([ctx.inputs().map((one) => one.as()), seen]));
            };
            """,
        )
        done = sakia(
            "run",
            self.folder,
            "--text",
            "ccc a éé",
            "--param",
            "by=2",
            "--data-dir",
            self.folder / "d",
        )
        self.assert_prints(done, b'[[6,2,8],["2",5,null,null,false]]')
        self.assertIn(b"joining", done.stderr)

    def test_bytes_of_any_size_come_through_and_inputs_cannot_change(self):
        code = """
            export function f(ctx) {
              for (const input of ctx.inputs()) {
                const out = ctx.create(input.size() + 5);
                out.bytes().set(input.bytes());
                out.shrink(input.size());
                const view = out.bytes();
                input.bytes().fill(0);
                ctx.reply(out);
                if (view.length > 0) view.fill(0);
                ctx.reply(input.slice(1, input.size() - 1));
              }
            }"""
        inputs = [random.Random(size).randbytes(size) for size in (1, 300, 70_000, 3_000_000)]
        options = [
            word for data in inputs for word in ("--input", self.write(f"{len(data)}", data))
        ]
        self.assert_prints(
            self.run_one(code, *options), b"".join(data + data[1:] for data in inputs)
        )

    def test_values_are_those_of_other_languages(self):
        values = [random_value(random.Random(seed), 1) for seed in range(300)]
        code = "export function f(ctx) { ctx.reply_value(ctx.input().as()); }"
        done = self.run_one(code, "--input", "-", stdin=msgpack.packb(values, datetime=True))
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(msgpack.unpackb(done.stdout, timestamp=3, strict_map_key=False), values)

    def test_a_key_that_is_not_text_comes_back_the_same(self):
        code = """
            export function f(ctx) {
              ctx.reply("second", { key: Uint8Array.of(0xfe) });
              ctx.reply("third", { key: ctx.input().key() });
              ctx.reply("first", { key: "\\ufffd" });
            }"""
        self.assert_prints(
            self.run_one(code, "--input", self.write("\udcff", "x")), b"firstsecondthird"
        )

    def test_each_kind_of_failure_is_tried_again_and_leaves_nothing(self):
        for failure, words in (
            ("throw new TypeError('wrong')", ("TypeError: wrong", "app.js:4")),
            ("await Promise.reject('text')", ("it threw 'text'",)),
            ("process.exit(3)", ("exited with status 3",)),
            ("await new Promise(() => {})", ("nothing can settle",)),
            ("await new Promise(() => setTimeout(() => { throw Error('late'); }))", ("late",)),
            ("Promise.reject(Error('unheard'))", ("unheard",)),
        ):
            with self.subTest(failure):
                code = "export async function f(ctx) {\n  ctx.reply(`${ctx.attempt()}`);\n"
                code += (
                    f"  if (ctx.attempt() > Number(ctx.input().text())) return;\n  {failure};\n}}\n"
                )
                self.assert_prints(self.run_one(code, "--text", "1"), b"2")
                self.assert_fails(self.run_one(code, "--text", "2"), 1, "after 2 attempts", *words)

    def test_misuse_is_fatal_and_named(self):
        for body, words in (
            ("throw new sakia.Fatal('why')", "why"),
            ("ctx.send('other', 'x')", "is not declared"),
            ("ctx.send('kept', 'x', { kye: 'a' })", 'no option "kye"'),
            ("ctx.send('kept', { a: 1 })", "send_value"),
            ("ctx.send('kept', 'x', { key: 1 })", "sakia.ordinal"),
            ("const b = ctx.create(1); ctx.reply(b); ctx.reply(b)", "has been sent"),
            ("return 'text'", "returns nothing"),
        ):
            done = self.run_one(f"export function f(ctx) {{ {body}; }}")
            self.assert_fails(done, 1, '"f" failed: ', words)

    def test_a_syntax_error_in_a_module_that_a_function_imports_has_its_place(self):
        self.write("late.mjs", "export const a = 1;\na.;")
        done = self.run_one("export async function f() { await import('./late.mjs'); }")
        self.assert_fails(done, 1, "SyntaxError", "late.mjs:2")

    def test_code_that_cannot_load_is_refused_with_its_place(self):
        self.write("a b.mjs", "export const a = 1;\na.;")
        self.write("old.cjs", "let a;\n\nlet 5;")
        for code, words in (
            ("export function f() {\n  let 5;\n}", ("SyntaxError", "app.js:2")),
            ("import './a b.mjs';", ("SyntaxError", "a b.mjs:2")),
            ("await import('./a b.mjs');", ("SyntaxError", "a b.mjs:2")),
            ("import './old.cjs';", ("SyntaxError", "old.cjs:3")),
            ("\n\nimport { absent } from 'node:fs';", ("absent", "app.js:")),
            ("import 'absent';", ("Cannot find package 'absent'",)),
            ("export function ff() {}", ('no function "f"', '"ff"')),
            ("await new Promise(() => {});", ("nothing can settle",)),
        ):
            self.assert_fails(self.run_one(code), 2, *words)
        self.write("sakia.toml", 'node = "no-such-node"\n' + ONE)
        self.assert_fails(sakia("check", self.folder), 2, "sakia.toml:1", "cannot start Node.js")

    def test_a_source_as_editors_save_it(self):
        code = b"\xef\xbb\xbf\r\nexport function f(ctx) {\r\n  ctx.reply('fine');\r\n}\r\n"
        self.assert_prints(self.run_one(code), b"fine")

    def test_packages_are_deployed_and_what_is_kept_reaches_no_later_request(self):
        self.write("sakia.toml", ONE)
        self.write("node_modules/old/index.js", "module.exports = (text) => text.toUpperCase();")
        self.write(
            "node_modules/new/package.json", json.dumps({"type": "module", "exports": "./a.js"})
        )
        self.write("node_modules/new/a.js", "export const mark = '!';")
        self.write(
            "app.js",
            """
            import shout from "old";
            import { mark } from "new";
            let kept;
            export function f(ctx) {
              console.log("printed");
              if (!kept) kept = { object: ctx.input(), view: ctx.input().bytes() };
              else if (kept.view.length === 0) kept.object.text();
              ctx.reply(shout(ctx.input().slice(0, 2).text()) + mark);
            }""",
        )
        server = self.enterContext(Server())
        self.assertEqual(sakia("deploy", self.folder, env=server.client_env).returncode, 0)
        answer = server.call("one", b"hi" * 50_000)
        self.assertEqual(answer.body, b"HI!")
        lines = server.get("/v1/logs", request=answer.headers["Sakia-Request-Id"])["lines"]
        self.assertEqual([line["message"] for line in lines], ["printed"])
        self.assertIn(
            "the function has returned", server.call("one", b"no").expect(500).json()["detail"]
        )
