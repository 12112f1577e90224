"""Runs the interface's own examples, where they lie beside the checkout."""

import subprocess
import sys
import unittest

from support import ROOT, SAKIA

CHECK = ROOT.parent / "shared/contract/check"


@unittest.skipUnless(CHECK.exists(), f"there is no {CHECK}")
class Contract(unittest.TestCase):
    def test_every_pattern_gives_its_result(self):
        done = subprocess.run([sys.executable, CHECK, SAKIA], capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertRegex(done.stdout, r"\b[1-9]\d* passed, 0 failed")
