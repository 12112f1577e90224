"""A bucket actor from a plug-in, through the command."""

from support import ROOT, TestCase, sakia

APP = ROOT / "examples/throttle"


class Throttle(TestCase):
    def test_drops_repeats(self):
        texts = [word for name in ("ann", "bo", "ann") for word in ("--text", name)]
        done = sakia("run", APP, "--plugin", APP / "plugin.cpp", *texts)
        self.assert_prints(done, b"notified ann\nnotified bo\n")

    def test_needs_its_plugin(self):
        self.assert_fails(sakia("run", APP), 2, "throttle", "--plugin")
