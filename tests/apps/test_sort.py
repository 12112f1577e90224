"""apps/sort through the command, against a stable sort made here."""

import json
import random

from support import ROOT, TestCase, sakia

APP = ROOT / "apps/sort"


def records_of(data):
    return [data[at : at + 100] for at in range(0, len(data), 100)]


def in_order(data):
    return b"".join(sorted(records_of(data), key=lambda record: record[:10]))


def generate(**params):
    options = [f"--param={name}={value}" for name, value in params.items()]
    return sakia("run", APP, "--entry=generate", *options)


class SortCase(TestCase):
    def run_on(self, *inputs, options=()):
        files = [f"--input={self.write(f'{i}.dat', data)}" for i, data in enumerate(inputs)]
        return sakia("run", APP, *files, *options)

    def generated(self, records, **params):
        done = generate(records=records, **params)
        self.assertEqual((done.returncode, len(done.stdout)), (0, 100 * records), done.stderr)
        return done.stdout


class Sort(SortCase):
    def assert_sorts(self, *inputs, options=()):
        self.assert_prints(self.run_on(*inputs, options=options), in_order(b"".join(inputs)))

    def test_every_key_byte_counts_unsigned_and_no_later_one(self):
        keys = [bytes(at) + bytes([byte]) + bytes(9 - at) for at in range(10) for byte in (128, 1)]
        self.assert_sorts(b"".join(key + rest * 90 for rest in (b"z", b"a") for key in keys))

    def test_no_records_and_one(self):
        for inputs in ([], [b""], [b"", b"\xff" * 100, b""]):
            with self.subTest(inputs):
                self.assert_sorts(*inputs)

    def test_several_inputs_of_random_bytes(self):
        source = random.Random(1)
        self.assert_sorts(*(source.randbytes(100 * n) for n in (90_001, 0, 1, 120_000, 7)))

    def test_input_in_order_and_in_reverse(self):
        records = records_of(in_order(self.generated(170_000)))
        self.assert_sorts(b"".join(records))
        self.assert_sorts(b"".join(reversed(records)))

    def test_partitions_balance_whatever_the_keys(self):
        # An app that shares sort's first two functions, and whose reducers reply with their sizes.
        self.write(
            "sizes/sizes.cpp",
            """
            #include <sakia/function.hpp>
            SAKIA_FUNCTION(measure, ctx) {
              std::size_t size = 0;
              for (const sakia::Object& piece : ctx.inputs()) size += piece.size();
              ctx.reply(std::to_string(size) + " ");
            }
            """,
        )
        manifest = self.write(
            "sizes/sakia.toml",
            f"""
            name = "sizes"
            source = [{json.dumps(str(APP / "sort.cpp"))}, "sizes.cpp"]
            entry = "split"
            triggers = [
              {{ bucket = "chunks", kind = "immediate", run = "map" }},
              {{ bucket = "shuffle", kind = "dynamic_group", run = "measure" }},
            ]
            [functions]
            split = {{ sends = ["plan", "chunks"] }}
            map = {{ sends = ["shuffle"] }}
            measure = {{}}
            """,
        )
        for keys in ("binary", "skewed", "equal"):
            with self.subTest(keys):
                data = self.generated(400_000, keys=keys)
                self.assert_sorts(data)
                done = sakia("run", manifest.parent, "--input", "-", stdin=data)
                sizes = [int(size) for size in done.stdout.split()]
                self.assertEqual((len(sizes), sum(sizes)), (8, len(data)), done.stderr)
                self.assertLess(max(sizes), 1.1 * len(data) / 8)

    def test_more_data_than_the_store_holds(self):
        data, options = self.generated(700_000), ["--store-size=16MiB"]
        self.assert_sorts(data, options=options)
        self.assert_fails(self.run_on(data, options=[*options, "--spill-quota=0"]), 1, "store")

    def test_a_part_of_a_record_is_refused(self):
        done = self.run_on(bytes(100), bytes(150), bytes(50))
        self.assert_fails(done, 1, "1.dat has 150 bytes", "multiple of 100")


class Generate(SortCase):
    def test_the_seed_decides_the_records(self):
        self.assertEqual(self.generated(50, seed=1), self.generated(50, seed=1))
        self.assertNotEqual(self.generated(50, seed=1), self.generated(50, seed=2))

    def test_text_records_are_lines_with_distinct_keys(self):
        lines = self.generated(200_003).splitlines()
        self.assertEqual(len({line[:10] for line in lines if len(line) == 99}), 200_003)

    def test_skewed_and_equal_keys_repeat(self):
        for keys, least, most in (("skewed", 250, 350), ("equal", 1000, 1000)):
            repeats = self.generated(1000, keys=keys).count(b"KKKKKKKKKK ")
            self.assertTrue(least <= repeats <= most, (keys, repeats))

    def test_wrong_parameters(self):
        self.assert_fails(generate(), 1, "records=N")
        for wrong in ("", "-1", "1e6", "9" * 30):
            self.assert_fails(generate(records=wrong), 1, "whole number", f'"{wrong}"')
        self.assert_fails(generate(records=1, keys="zipf"), 1, "zipf", "skewed")


class Validate(SortCase):
    def validate(self, *inputs):
        return self.run_on(*inputs, options=["--entry=validate"])

    def test_accepts_the_same_records_in_order(self):
        data = self.generated(1000, keys="binary")
        alone = self.validate(in_order(data))
        self.assertRegex(alone.stdout, rb"^sorted: 1000 records, checksum \d+\n$")
        self.assert_prints(self.validate(data[500:], data[:500], in_order(data)), alone.stdout)

    def test_names_the_first_record_out_of_order(self):
        done = self.validate(b"a" * 100 + b"\x80" * 100 + b"b" * 100)
        self.assert_fails(done, 1, "not sorted: record 3")

    def test_notices_a_lost_repeated_changed_or_crossed_record(self):
        a, b, c = records_of(in_order(self.generated(3)))
        crossed = a[:16] + b[16:] + b[:16] + a[16:] + c
        for wrong in (a + b, a + b + b, a + b + c[:99] + b"!", crossed):
            self.assert_fails(self.validate(c + a + b, wrong), 1, "not the same records")
