"""MapReduce through the command: a chain with a join, many small files, and wrong types."""

import collections
import gzip
import random
import tarfile

from compile_errors import check_statements
from server_support import Server
from support import ROOT, TestCase, sakia

SALES = ROOT / "examples/sales"
WORDCOUNT = ROOT / "apps/wordcount"


class Sales(TestCase):
    def test_the_sample(self):
        expected = (
            b"north,ada,4300\nnorth,cy,4200\nnorth,flo,700\n"
            b"south,ed,2500\nsouth,bo,650\nunknown,zoe,250\n"
        )
        self.assert_prints(sakia("run", SALES, "--input", SALES / "data"), expected)
        with tarfile.open(self.folder / "data.tar.gz", "w:gz") as archive:
            archive.add(SALES / "data", "data")
        self.assert_prints(sakia("run", SALES, "--input", self.folder / "data.tar.gz"), expected)

    def test_a_byte_order_mark_dos_line_ends_and_blank_lines_change_nothing(self):
        for file in (SALES / "data").iterdir():
            self.write(file.name, b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n"))
        clean = sakia("run", SALES, "--input", SALES / "data").stdout
        self.assert_prints(sakia("run", SALES, "--input", self.folder), clean)

    def test_a_wrong_line_is_shown_with_its_file(self):
        for number in range(100):
            self.write(f"orders-{number}.csv", "ada,1.5\n" if number == 42 else "ada,1\n")
        self.assert_fails(
            sakia("run", SALES, "--input", self.folder), 1, "orders-42.csv", "ada,1.5"
        )


class SmallFiles(TestCase):
    def link_files(self, count, contents):
        """Links are quicker to make than files."""
        originals = [self.write(f".originals/{n}", content) for n, content in enumerate(contents)]
        for number in range(count):
            file = self.folder / "in" / str(number // 1000) / str(number)
            if number % 1000 == 0:
                file.parent.mkdir(parents=True)
            file.hardlink_to(originals[number % len(originals)])
        return self.folder / "in"

    def test_100_000_files_are_counted_by_run_and_by_a_server(self):
        folder = self.link_files(100_000, [b"", b"ab", b"cd " * 100, b"\xef\xbb\xbfab cd"])
        expected = b"ab\t50000\ncd\t2525000\n"
        self.assert_prints(sakia("run", WORDCOUNT, "--input", folder), expected)
        with Server() as server:
            server.deploy("wordcount", WORDCOUNT)
            done = sakia("call", "wordcount", "--input", folder, env=server.client_env)
            self.assert_prints(done, expected)

    def test_files_of_every_size_and_packing_keep_their_bytes_even_in_a_tiny_store(self):
        chance = random.Random(1)
        counts = collections.Counter()
        for number in range(1500):
            size = 90_000 if number % 500 == 0 else chance.choice([0, 1, 85, 86, 1400])
            words = [chance.choice([b"ab", b"cd", b"ef"]) for _ in range(min(size, 50))]
            words += [b"gh"] * (size - len(words))
            counts.update(words)
            text = b" ".join(words)
            self.write(f"in/{number}", gzip.compress(text) if number % 3 == 1 else text)
        expected = b"".join(b"%s\t%d\n" % pair for pair in sorted(counts.items()))
        for options in ([], ["--store-size=1MiB"]):
            done = sakia("run", WORDCOUNT, "--input", self.folder / "in", *options)
            self.assert_prints(done, expected)
        options = ["--store-size=1MiB", "--spill-quota=0"]
        done = sakia("run", WORDCOUNT, "--input", self.folder / "in", *options)
        self.assert_fails(done, 1, "store full")


PRELUDE = """
#include <sakia/mapreduce.hpp>
#include <sakia/workflow.hpp>
using Key = std::string_view;
template <class Out>
struct First : sakia::MapReduce<int> {
  void map(const sakia::Object&, Emit&) {}
  void reduce(Key, sakia::ValueStream<int>&, Out&) const noexcept {}
};
template <class In>
struct Later : sakia::MapReduce<int> {
  void map(Key, In, Emit&) {}
  void reduce(Key, const auto&, std::string&) {}
};
void build(sakia::Workflow& flow) {
  const auto pairs = sakia::add_mapreduce<First<sakia::PairWriter<long>>>(flow, "a");
"""


class Types(TestCase):
    def test_the_compiler_checks_a_chain(self):
        cases = {
            'sakia::add_mapreduce<Later<long>>(flow, "b", pairs);': None,
            'sakia::add_mapreduce<Later<double>>(flow, "b", pairs);': "with the same T",
            'sakia::add_mapreduce<First<std::string>>(flow, "b", pairs);': "with the same T",
            'sakia::add_mapreduce<Later<char>>(flow, "b", "bucket");': "map takes pairs",
            'sakia::add_mapreduce<Later<short>>(flow, "b");': "needs the earlier job",
        }
        check_statements(self, PRELUDE, cases)
