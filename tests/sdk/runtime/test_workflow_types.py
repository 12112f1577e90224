"""What `sakia::Workflow` must refuse at compile time."""

import unittest

from compile_errors import check_statements

PRELUDE = """#include <sakia/workflow.hpp>
using sakia::Context;
struct Point { int x; MSGPACK_DEFINE(x) };
constexpr sakia::Bucket<Point> points{"points"};
constexpr sakia::Bucket<int> numbers{"numbers"};
void plain(Context&, Point);
void test(sakia::Workflow& flow, Context& ctx, sakia::Future future, int n) {
"""

# Each statement, and part of its error; None if it is right.
CASES = {
    'flow.function("f", [](Context&, Point) {}).on(points).sends(numbers, "raw");': None,
    'flow.function("f", [](Context&, std::span<const int>) {}).on(numbers);': None,
    'flow.function("f", [](Context& c) { c.send(points, {1}); }).on(numbers).on("raw");': None,
    'flow.function<plain>("f").on(points);': None,
    'flow.function<plain>("f").on(numbers);': "holds another type",
    'flow.function("f", [](Context&, long) {}).on(numbers);': "holds another type",
    'flow.function("f", [](Context&, std::span<const int>) {}).on(points);': "holds another type",
    'flow.function("f", [](Context&, std::vector<int>) {}).on(numbers);': "std::span<const T>",
    'flow.function("f", [](Context&, int) {}).on("raw");': "needs a sakia::Bucket<T>",
    'flow.function("f", [n](Context& c) { c.send(numbers, n); });': "another process",
    'flow.function("f", [&](Context& c) { c.send(numbers, n); });': "another process",
    'flow.function("f", std::function<void(Context&)>{});': "another process",
    'flow.function("f", plain);': "function<f>(name)",
    'flow.function("f", [](Context&) { return 1; });': "returns nothing",
    'flow.function("f", [](Context&, int m) { return m; });': "returns nothing",
    'flow.function("f", [](int) {});': "takes (sakia::Context&)",
    "ctx.send(points, 3);": "no matching function",
    'ctx.send(numbers, "text");': "conversion",
    "ctx.send(points, ctx.input());": "no matching function",
    "(void)ctx.input().as<msgpack::object>();": "msgpack::unpack",
    "future.get().replies();": "deleted",
}


class WorkflowTypes(unittest.TestCase):
    def test_mistakes_do_not_compile_and_say_why(self):
        check_statements(self, PRELUDE, CASES)
