"""An installation, moved after it was made, as a project outside the checkout uses it."""

import shutil
import subprocess

from server_support import Server
from support import SAKIA, TestCase

COUNTS = b"be\t2\nnot\t1\nor\t1\nto\t2\n"
CALLER = """
#include <sakia/client.hpp>
int main(int, char** argv) {
  const sakia::Client client{{.server = argv[1], .token = argv[2]}};
  client.app("wordcount").call(sakia::Input::file(argv[3])).get().write_to(1);
}
"""


def run(*command):
    return subprocess.run(command, capture_output=True, timeout=600)


class Install(TestCase):
    def succeed(self, *command):
        done = run(*command)
        self.assertEqual(done.returncode, 0, (done.stdout + done.stderr).decode())
        return done.stdout.decode()

    def setUp(self):
        super().setUp()
        self.succeed("cmake", "--install", SAKIA.parents[1], "--prefix", self.folder / "first")
        self.prefix = (self.folder / "first").rename(self.folder / "the prefix")
        self.command = self.prefix / "bin/sakia"
        self.app = self.prefix / "share/sakia/apps/wordcount"
        self.text = self.write("text", "To be, or not to be")

    def test_the_command_compiles_and_runs_an_app(self):
        self.assertIn(f"=> {self.prefix}/", self.succeed("ldd", self.command))
        self.assert_prints(run(self.command, "run", self.app, "--input", self.text), COUNTS)

    def test_each_program_loads_only_the_libraries_that_it_needs(self):
        # If this fails, it took a batch of sources for the sake of one: see ALONE in Targets.cmake.
        for program, unwanted in (
            ("lib/sakia/sakia-launcher", "spdlog|toml|xxhash|sqlite|caf"),
            ("lib/sakia/python/sakia_native.abi3.so", "spdlog|toml|xxhash|sqlite|caf"),
            ("lib/sakia/sakia-remote", "caf"),
        ):
            loaded = self.succeed("ldd", self.prefix / program)
            self.assertNotRegex(loaded, f"lib({unwanted})", program)

    def test_the_bundled_scripts_and_examples_are_there(self):
        share = self.prefix / "share/sakia"
        self.assertEqual(self.succeed(share / "apps/adstream/generate.py", "3").count("\n"), 3)
        self.succeed(share / "apps/adstream/check.py", "/dev/null", "/dev/null")
        self.succeed(self.command, "graph", share / "examples/throttle")

    def test_the_command_runs_python_with_no_pip(self):
        app = self.prefix / "share/sakia/apps/ensemble"
        self.assert_prints(run(self.command, "run", app, "--text", "0,5"), b"north\n")

    def test_find_package_builds_a_program_and_a_library_of_functions(self):
        project, build = shutil.copytree(self.app, self.folder / "project"), self.folder / "build"
        with (project / "CMakeLists.txt").open("a") as lists:
            lists.write("add_library(words MODULE wordcount.cpp)\n")
            lists.write("target_link_libraries(words PRIVATE sakia::function)\n")
            lists.write("add_executable(caller caller.cpp)\n")
            lists.write("target_link_libraries(caller PRIVATE sakia::client)\n")
        (project / "caller.cpp").write_text(CALLER)
        self.succeed("cmake", "-GNinja", project, "-B", build, f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.succeed("cmake", "--build", build)
        self.assert_prints(run(build / "wordcount", self.text), COUNTS)
        for program in (self.command, build / "wordcount"):
            self.assertNotIn("libcurl", self.succeed("ldd", program))

        with Server() as server:
            place = ("--server", server.url, "--token", server.token)
            self.succeed(self.command, "deploy", self.app, *place)
            self.assert_prints(run(build / "caller", server.url, server.token, self.text), COUNTS)

        self.assertNotIn("libsakia", self.succeed("ldd", build / "libwords.so"))
        manifest = project / "sakia.toml"
        manifest.write_text(manifest.read_text().replace("wordcount.cpp", "../build/libwords.so"))
        self.assert_prints(run(self.command, "run", project, "--input", self.text), COUNTS)
