"""What a pipeline must refuse at compile time."""

import unittest

from compile_errors import check_statements

PRELUDE = """#include <sakia/flow.hpp>
#include <sakia/http.hpp>
#include <sakia/mapreduce.hpp>
#include <sakia/stream.hpp>
using namespace sakia;
using namespace std::chrono_literals;
struct Bid { long price; int small; std::string_view name; };
struct Pointer { const char* to; };
struct NoMerge { void add(const Bid&); };
struct Views { void add(const Bid&); void merge(const Views&); std::string_view name; };
struct Changes { void add(const Bid&); void merge(const Changes&); int result(); };
int twice(int);
void change(Bid&);
std::string text(const Bid&);
void test(Stream<Bid> bids, KeyedStream<long, Bid> keyed, Stream<Pointer> pointers, int local) {
"""

CASES = {
    "bids.filter(&Bid::price).map(text).reply();": None,
    'bids.map(&Bid::name).sink("kafka", {});': None,
    'bids.send_each("out", &Bid::name, text);': None,
    "Stream<Windowed<long, long>> a = keyed.tumbling(1s).aggregate<Sum<long>>(&Bid::price);": None,
    "Stream<Joined<Bid, Bid>> b = keyed.interval_join(keyed, 0s, 1s);": None,
    "bids.map([local](const Bid&) { return local; }).map(twice).reply();": "another process",
    "bids.map(twice).map(text).reply();": "must take the stream's event",
    "(void)bids.map(change);": "must take the stream's event",
    "(void)bids.map([](const Bid&) {});": "must return a value",
    "(void)bids.filter(text);": "must return a bool",
    "(void)bids.flat_map(&Bid::price);": "optional or a container",
    "(void)bids.event_time(&Bid::small);": "milliseconds since 1970",
    "bids.reply();": "map events to text",
    '(void)bids.look_up("c", &Bid::price, [](auto&, auto&) { return 1; });': "must be text",
    "(void)bids.key_by([](const Bid&) { return Pointer{}; }).tumbling(1s).aggregate<Count>();": (
        "is stored"
    ),
    "keyed.tumbling(1s).aggregate<NoMerge>().map(text).reply();": "needs merge",
    "(void)keyed.tumbling(1s).aggregate<Sum<long>>();": "needs add",
    "(void)keyed.session(1s).aggregate<Views>();": "must own its text",
    "(void)keyed.session(1s).aggregate<Changes>();": "must be const",
    "(void)keyed.join(bids.key_by(&Bid::name)).tumbling(1s);": "keys of the same type",
}


class StreamTypes(unittest.TestCase):
    def test_mistakes_do_not_compile_and_say_why(self):
        said = check_statements(self, PRELUDE, CASES)
        self.assertIn("Returns<int (*)(int), Bid>", said)
