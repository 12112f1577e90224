"""What tests of executors' processes share."""

import textwrap

from support import TestCase, sakia

DEBIAN = "/usr/bin/python3"  # It has NumPy, which the one on PATH may lack.
SLOWER = b"start more slowly"
PRELUDES = {
    "py": "import os, signal, sys, time, sakia\n",
    "js": "",
    "cpp": """#include <sakia/function.hpp>
#include <sys/wait.h>
#include <unistd.h>
#include <cstring>
#include <string>
""",
}


class ExecutorCase(TestCase):
    def make(self, language, code, manifest="functions.first.attempts = 1"):
        """Writes an app whose entry is `first`."""
        head = f'name = "app"\nentry = "first"\nsource = "app.{language}"\npython = "{DEBIAN}"\n'
        self.write("app/sakia.toml", head + textwrap.dedent(manifest))
        self.write(f"app/app.{language}", PRELUDES[language] + textwrap.dedent(code))
        self.app = self.folder / "app"

    def run_app(self, *arguments, **options):
        return sakia("run", self.app, "--data-dir", self.folder / "data", *arguments, **options)

    def stream(self, *lines, executors=1):
        """One request for each line. All must succeed."""
        stdin = "".join(f"{line}\n" for line in lines).encode()
        done = self.run_app("--stream", "--executors", executors, stdin=stdin)
        self.assertEqual(done.returncode, 0, done.stderr.decode())
        return done
