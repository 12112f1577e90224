"""What a flow must refuse at compile time."""

import unittest

from compile_errors import check_statements

PRELUDE = """#include <sakia/flow.hpp>
using namespace sakia;
struct Point { int x; };
int twice(int);
double half(double);
Point nearest(std::span<const Point>, int);
void scribble(std::span<Point>);
void change(int&);
void test(Value<int> n, Value<std::vector<Point>> points, Value<bool> yes, int local) {
"""

CASES = {
    "Value<Point> p = step<nearest>(points, step<twice>(n));": None,
    'step("f", [](Context&, const std::vector<Point>&, double) {}, points, 1);': None,
    'Value<Point> q = step("f", [](auto all) { return all[0]; }, points);': None,
    "step<twice>(step<nearest>(points, 1));": "a value of another type",
    "step<half>(n);": "a value of another type",
    'step("f", [](std::span<const int>) {}, points);': "a value of another type",
    "step<nearest>(points);": "more or fewer arguments",
    "step<nearest>(points, 0.5);": "a constant that does not convert",
    'step<nearest>(points, "one");': "a constant that does not convert",
    "step<twice>(3);": "needs a sakia::Value",
    "step<scribble>(points);": "read-only",
    'step("f", [](std::span<const Point, 2>) {}, points);': "no fixed extent",
    "step<change>(n);": "read-only",
    'step("f", [local](int m) { return m + local; }, n);': "another process",
    'step("f", twice, n);': "step<f>(...)",
    'step("f", [](const int& m) { return &m; }, n);': "return a value",
    'step("f", [](auto, auto, auto) {}, n);': "cannot be called",
    "each(n, [](auto m) { return m; });": "the Value of a std::vector",
    "each(points, [](Value<int> m) { return m; });": "the Value of one element",
    "loop(n, [&](auto) { return until(yes, points); });": "a state of the same type",
    "repeat(2, n, [&](auto) { return points; });": "a state of the same type",
    "until(n, n);": "Value<bool>",
    "choose(yes, [&] { return n; }, [&] { return points; });": "of the same type",
    'Flow("f", [](Value<int> m) { return m; })(points);': "other arguments than its body",
    '(void)Flow("f", [](Value<int> m, int) { return m; }).workflow();': "only sakia::Values",
    '(void)Flow("f", [](auto m) { return m; }).workflow();': "workflow<In...>()",
}


class FlowTypes(unittest.TestCase):
    def test_mistakes_do_not_compile_and_say_why(self):
        said = check_statements(self, PRELUDE, CASES)
        self.assertIn("Argument = 1; Given = Point; Taken = int]", said)
