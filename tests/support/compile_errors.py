"""Checks which C++ statements compile, and what the compiler says of the others."""

import re
import subprocess
import unittest
from collections.abc import Mapping

from support import ROOT


def check_statements(test: unittest.TestCase, prelude: str, cases: Mapping[str, str | None]) -> str:
    """`prelude` opens a function. Each case is a statement for it, with part of its one error, or
    None if it is right. Gives all that the compiler said."""
    compiler = subprocess.run(
        ["g++", "-std=c++20", "-fsyntax-only", f"-I{ROOT / 'include'}", "-xc++", "-"],
        input=prelude + "\n".join(cases) + "\n}\n",
        capture_output=True,
        text=True,
        check=False,
    )
    # An error belongs to the last line of this source that the compiler named.
    errors: dict[int | None, list[str]] = {}
    line = None
    for message in compiler.stderr.splitlines():
        if place := re.match(r"<stdin>:(\d+):\d+: +(error|required from here)", message):
            line = int(place[1])
        if " error: " in message:
            errors.setdefault(line, []).append(message)

    for line, (statement, reason) in enumerate(cases.items(), prelude.count("\n") + 1):
        with test.subTest(statement):
            found = errors.pop(line, [])
            test.assertEqual(len(found), 1 if reason else 0, found)
            if reason:
                test.assertIn(reason, found[0])
    test.assertEqual(errors, {})
    return compiler.stderr
