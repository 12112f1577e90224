"""apps/wordcount through the command, against a count made here."""

import collections
import itertools
import random
import re
import string
from pathlib import Path

from support import ROOT, TestCase, sakia

APP = ROOT / "apps/wordcount"
MIB = 2**20


def counted(*texts):
    words = (word.lower() for text in texts for word in re.findall(rb"[A-Za-z]+", text))
    return b"".join(b"%s\t%d\n" % pair for pair in sorted(collections.Counter(words).items()))


class WordCount(TestCase):
    def count(self, *texts, options=()):
        inputs = [f"--input={self.write(f'{i}.txt', text)}" for i, text in enumerate(texts)]
        return sakia("run", APP, *inputs, *options)

    def assert_counts(self, *texts, options=()):
        self.assert_prints(self.count(*texts, options=options), counted(*texts))

    def test_a_word_is_a_run_of_ascii_letters_in_lower_case(self):
        done = sakia("run", APP, "--text", "The cat's 2nd café,the END@[`{a_b")
        self.assert_prints(done, b"a\t1\nb\t1\ncaf\t1\ncat\t1\nend\t1\nnd\t1\ns\t1\nthe\t2\n")

    def test_real_text(self):
        licences = [file.read_bytes() for file in Path("/usr/share/common-licenses").iterdir()]
        self.assertGreater(len(licences), 5)
        self.assert_counts(*licences)

    def test_no_words_give_no_output(self):
        for texts in ([], [b""], [b"", b""], [b" 123\n"]):
            with self.subTest(texts):
                self.assert_prints(self.count(*texts), b"")

    def test_words_do_not_join_across_inputs(self):
        self.assert_prints(self.count(b"ab", b"", b"cd", b"ab"), b"ab\t2\ncd\t1\n")

    def test_many_inputs(self):
        self.assert_counts(*(b"word " + b"x" * (i % 50) for i in range(2000)))

    def test_standard_input_with_a_byte_order_mark_and_dos_line_ends(self):
        done = sakia("run", APP, "--input", "-", stdin=b"\xef\xbb\xbfone\r\n\r\ntwo one\r\n")
        self.assert_prints(done, b"one\t2\ntwo\t1\n")

    def test_binary_data_is_refused_but_a_stray_nul_or_latin_1_is_not(self):
        self.assert_fails(self.count(random.Random(1).randbytes(3 * MIB)), 1, '"0.txt"', "binary")
        self.assert_counts(b"a log\0 line\n", "un caf\xe9".encode("latin-1"))

    def test_one_giant_word(self):
        self.assert_counts(b"a " + b"Zz" * 5 * MIB + b" b")

    def test_a_word_at_each_place_across_the_border_of_a_chunk(self):
        texts = [b" " * (MIB - before) + b"border x" for before in range(8)]
        self.assert_prints(self.count(*texts[:4]), b"border\t4\nx\t4\n")
        self.assert_prints(self.count(*texts[4:]), b"border\t4\nx\t4\n")

    def test_more_distinct_words_than_the_store_holds(self):
        stems = itertools.product(string.ascii_lowercase, repeat=4)
        words = [("".join(stem) * 16).encode() for stem in stems]
        expected = b"".join(word + b"\t1\n" for word in words)
        random.Random(2).shuffle(words)
        text, options = b" ".join(words), ["--store-size=16MiB"]
        self.assert_prints(self.count(text, options=options), expected)
        self.assert_fails(self.count(text, options=[*options, "--spill-quota=0"]), 1, "store")
