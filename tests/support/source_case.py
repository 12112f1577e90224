"""The app `tail`, whose source is a file of the test's."""

import functools

from cluster_case import ClusterCase, insist
from support import APPS, open_to_functions, wait_until


def lines(times, words="", size=0):
    return "".join(f"{at} {words}".ljust(size, "x") + "\n" for at in times)


class SourceCase(ClusterCase):
    """A test with a server sets `self.node`."""

    def setUp(self):
        super().setUp()
        self.log = open_to_functions(self.folder) / "events.log"

    def files(self, code="", source=None, **settings):
        source = source or {"kind": "file", "path": self.log}
        keys = "".join(f'{key} = "{value}"\n' for key, value in (source | settings).items())
        return {
            "sakia.toml": (APPS / "tail/sakia.toml").read_text()
            + f'[[sources]]\nrun = "ingest"\n{keys}[env]\nFOLDER = "{self.folder}"\n',
            "tail.py": (APPS / "tail/tail.py").read_text() + code,
        }

    def append(self, text, path=None):
        with (path or self.log).open("a") as file:
            file.write(text)

    def get(self, path, **query):
        call = functools.partial(self.node.request, "GET", path, query=query)
        return insist(call).expect(200).json()

    def source(self):
        (source,) = self.get("/v1/apps/tail")["sources"]
        return source

    def wait_for_source(self, **wanted):
        wait_until(lambda: wanted.items() <= self.source().items(), f"the source has {wanted}")

    def listed(self, state):
        return self.get("/v1/requests", app="tail", state=state, limit=1000)["requests"]

    def assert_counts(self, times, failures=0):
        """Drains. Each of those events has counted once, and no window has fired twice."""
        windows = [list(map(int, one.split())) for one in self.firings(self.node, "tail")]
        self.assertEqual(len(self.listed("failed")), failures, self.listed("failed"))
        self.assertEqual(sorted(at for window in windows for at in window), sorted(times))
        self.assertEqual(len(windows), len({at // 1000 for at in times}))
