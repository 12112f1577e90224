"""Sources are compiled once, and again whenever anything that went into them has changed."""

import os
import shutil
import signal
import subprocess
import sys

from support import APPS, PATIENCE, ROOT, TestCase, processes_in_session, sakia, wait_until

# The function `say`, which replies WORD. On the C interface alone, it compiles in a moment.
SAY = """
    #include <sakia/abi.h>
    #include <string.h>
    #include "word.h"
    #ifndef VERSION
    #define VERSION SAKIA_ABI_VERSION
    #endif
    static sakia_status say(const sakia_attempt* attempt) {
      const sakia_object reply{{}, {}, {WORD, strlen(WORD)}, SAKIA_NO_EVENT_TIME, 0};
      return attempt->calls->reply(attempt->host, &reply);
    }
    extern "C" __attribute__((visibility("default"))) const sakia_module* sakia_get_module() {
      static const sakia_entry entry{"say", say, nullptr};
      static const sakia_module all{VERSION, sizeof(sakia_calls), &entry};
      return &all;
    }
    """

# A library as the first release's header made them, with that release's layout spelled out.
RELEASED = """
    struct Bytes { const char* data; unsigned long size; };
    struct Object { Bytes key, group, bytes; long event_time; unsigned long handle; };
    struct Calls {
      unsigned long size;
      void *create, *discard;
      int (*send)(void*, Bytes, const Object*, int);
      int (*reply)(void*, const Object*);
      void *expect, *get, *load, *param, *text, *cancelled, *explain;
    };
    struct Attempt { const Calls* calls; void* host; const Object* inputs; };
    struct Entry { const char* name; int (*run)(const Attempt*); const Entry* next; };
    struct Module { unsigned version, calls_size; const Entry* entries; };

    int say(const Attempt* a) { return a->calls->send(a->host, {"b", 1}, a->inputs, 0); }
    int echo(const Attempt* a) { return a->calls->reply(a->host, a->inputs); }
    const Entry entries[] = {{"say", say, entries + 1}, {"echo", echo, nullptr}};
    const Module all{1, sizeof(Calls), entries};
    extern "C" const Module* sakia_get_module() { return &all; }
    """

# The real compiler, which notes its runs and can edit a file just after it has read it.
COUNTING_COMPILER = f"""
    #!{sys.executable} -IS
    import os, sys
    with open(sys.argv[0] + ".log", "a") as log:
        print(sys.argv[sys.argv.index("-c") + 1] if "-c" in sys.argv else "link", file=log)
    status = os.spawnvp(os.P_WAIT, "c++", ["c++", *sys.argv[1:]])
    if os.path.exists("edit"):
        os.replace("edit", os.environ["EDITED"])
    sys.exit(status)
    """


class Compile(TestCase):
    def setUp(self):
        super().setUp()
        self.name = "my app, $1 #2"
        self.app = self.folder / self.name
        self.compiler = self.write("the compiler", COUNTING_COMPILER)
        self.compiler.chmod(0o755)
        self.env = {"XDG_CACHE_HOME": self.folder / "a cache, here", "CXX": self.compiler}
        self.add("say.cpp", SAY)
        self.word("first")
        self.manifest()

    def add(self, name, content):
        return self.write(f"{self.name}/{name}", content)

    def word(self, word, file="word.h"):
        return self.add(file, f'#define WORD "{word}"\n')

    def manifest(self, keys="source = 'say.cpp'", function=""):
        self.add("sakia.toml", f"name = 'a'\nentry = 'say'\n{keys}\n[functions.say]\n{function}")

    def call(self, command="run"):
        return sakia(command, self.app, env=self.env)

    def steps(self):
        """The compiler's runs since the last call."""
        log = self.compiler.with_suffix(".log")
        log.touch()
        steps = sorted(log.read_text().splitlines())
        log.unlink()
        return steps

    def assert_says(self, word, *compiled):
        self.assert_prints(self.call(), word.encode())
        self.assertEqual([step for step in self.steps() if step != "link"], list(compiled))

    def build(self, *arguments):
        subprocess.run(["c++", "-fPIC", f"-I{ROOT}/include", *arguments], cwd=self.app, check=True)

    def test_it_is_the_content_that_counts(self):
        self.assert_says("first", "say.cpp")
        for file in self.app.iterdir():
            file.touch()
        self.add("unrelated.h", "")
        self.assert_prints(self.call(), b"first")
        self.assertEqual(self.steps(), [])
        self.word("other")
        self.assert_says("other", "say.cpp")
        self.word("first")
        self.assert_says("first")
        self.add("say.cpp", SAY.replace("{WORD, strlen(WORD)}", '{"own", 3}'))
        self.assert_says("own", "say.cpp")

    def test_an_edit_that_keeps_size_and_mtime_counts(self):
        self.assert_says("first", "say.cpp")
        self.assert_says("first")
        before = (self.app / "word.h").stat()
        os.utime(self.word("other"), ns=(before.st_atime_ns, before.st_mtime_ns))
        self.assert_says("other", "say.cpp")

    def test_an_edit_during_the_compile_counts(self):
        self.env["EDITED"] = "word.h"
        self.word("other", "edit")
        self.assert_says("other", "say.cpp", "say.cpp")
        self.word("first")
        self.assert_says("first", "say.cpp")

    def test_a_copy_shares_the_cache_until_it_differs(self):
        self.assert_says("first", "say.cpp")
        self.name = "copy"
        self.app = shutil.copytree(self.app, self.folder / self.name)
        self.assert_says("first")
        self.word("other")
        self.assert_says("other", "say.cpp")

    def test_system_headers_and_new_headers_that_hide_them_count(self):
        (self.app / "word.h").unlink()
        self.manifest("source = 'say.cpp'\nflags = ['-isystem', 'a $b #c', '-Imine']")
        for word, file in enumerate(["a $b #c/word.h", "a $b #c/word.h", "mine/word.h", "word.h"]):
            self.word(word, file)
            self.assert_says(str(word), "say.cpp")

    def test_a_header_that_is_only_asked_for_counts(self):
        probe = '#if __has_include ("local/on.h")\n#define WORD "on"\n'
        self.add("word.h", probe + '#else\n#define WORD "off"\n#endif')
        self.assert_says("off", "say.cpp")
        self.add("local/on.h", "")
        self.assert_says("on", "say.cpp")
        self.assert_says("on")

    def test_flags_and_the_compiler_count(self):
        self.add(
            "word.h", '#ifdef __OPTIMIZE__\n#define WORD FLAG\n#else\n#define WORD "0"\n#endif'
        )
        for flag in ("a b", "$(c); d"):
            self.manifest(f"source = 'say.cpp'\nflags = ['-DFLAG=\"{flag}\"']")
            self.assert_says(flag, "say.cpp")
        self.write(self.compiler.name, COUNTING_COMPILER + "# upgraded")
        self.assert_says("$(c); d", "say.cpp")
        self.manifest("source = 'say.cpp'\nflags = ['-O0']")
        self.assert_says("0", "say.cpp")

    def call_a_helper(self, word):
        self.add("word.h", "const char* word();\n#define WORD word()")
        self.add("-word.cpp", f'const char* word() {{ return "{word}"; }}')

    def test_sources_link_together_and_only_the_changed_one_is_compiled(self):
        self.manifest("", "source = ['say.cpp', '-word.cpp', './say.cpp']")
        self.call_a_helper("one")
        self.assert_says("one", "./-word.cpp", "say.cpp")
        self.call_a_helper("two")
        self.assert_says("two", "./-word.cpp")

    def test_libraries_are_linked_and_count(self):
        for word in ("one", "two"):
            self.call_a_helper(word)
            self.build("-c", "./-word.cpp", "-o", "word.o")
            subprocess.run(["ar", "rc", "libword.a", "word.o"], cwd=self.app, check=True)
            self.manifest("source = 'say.cpp'\nflags = ['-L.']\nlibraries = ['word', 'm']")
            self.assert_prints(self.call(), word.encode())
        self.call_a_helper("shared")
        self.build("-shared", "./-word.cpp", "-Wl,-soname,libown.so.1", "-o", "libown.so.1")
        self.manifest("source = 'say.cpp'\nlibraries = ['libown.so.1']")
        self.assert_prints(self.call(), b"shared")

    def test_errors_and_warnings_reach_the_user(self):
        self.add("word.h", "#define WORD undeclared")
        self.assert_fails(self.call(), 2, "word.h:1:14: error:", "undeclared")
        self.call_a_helper("unlisted")
        self.assert_fails(self.call("check"), 2, "undefined reference to `word()'")
        self.add("word.h", '#warning take care\n#define WORD "x"')
        done = self.call()
        self.assert_prints(done, b"x")
        self.assertIn(b"take care", done.stderr)

    def test_no_compiler_and_no_cache_folder(self):
        self.env["XDG_CACHE_HOME"] = self.write("a file", "")
        self.assert_fails(self.call(), 1, "a file/sakia", "XDG_CACHE_HOME")
        self.env["CXX"] = "absent++"
        self.assert_fails(self.call(), 2, '"absent++"', "CXX")

    def test_runs_at_once_compile_once(self):
        processes = [self.start("run", self.app, env=self.env) for _ in range(5)]
        for process in processes:
            self.assertEqual(process.communicate(timeout=PATIENCE), (b"first", b""))
        self.assertEqual(self.steps(), ["link", "say.cpp"])

    def test_a_kill_leaves_no_compiler_and_spoils_nothing(self):
        for number in (signal.SIGKILL, signal.SIGINT):
            (self.app / "word.h").unlink()
            os.mkfifo(self.app / "word.h")  # The compiler waits at it for ever.
            process = self.start("run", self.app, env=self.env)

            def names(session=process.pid):
                return [name for _, name in processes_in_session(session)]

            wait_until(lambda: "cc1plus" in names(), "the compiler runs")
            process.send_signal(number)
            wait_until(lambda: not names(), "the compiler has gone", 20)
        (self.app / "word.h").unlink()
        self.word("first")
        self.assert_prints(self.call(), b"first")
        self.assertEqual(list(self.env["XDG_CACHE_HOME"].rglob("scratch")), [])

    def test_a_library_is_taken_as_it_is(self):
        self.build("-shared", "say.cpp", "-o", "say.so")
        self.manifest("source = 'say.so'")
        self.env["CXX"] = "absent++"
        self.assert_prints(self.call(), b"first")

    def test_a_library_built_for_the_first_release_still_runs(self):
        self.add("say.cpp", RELEASED)
        self.build("-shared", "say.cpp", "-o", "say.so")
        trigger = "triggers = [{ bucket = 'b', kind = 'immediate', run = 'echo' }]"
        self.manifest(f"source = 'say.so'\n{trigger}", "sends = ['b']\n[functions.echo]")
        self.assert_prints(sakia("run", self.app, "--text", "old"), b"old")

    def test_a_library_that_does_not_fit_is_refused_with_the_reason(self):
        self.manifest("source = 'say.so'")
        self.build("-shared", "say.cpp", "-DVERSION=99", "-o", "say.so")
        for command in ("check", "run"):
            self.assert_fails(self.call(command), 2, "say.so", "99", "version")
        self.add("say.so", "no library")
        self.assert_fails(self.call("check"), 2, "say.so")

    def test_a_missing_function_is_named(self):
        self.manifest(function="[functions.sya]")
        for command in ("check", "run"):
            self.assert_fails(self.call(command), 2, '"sya"')

    def test_clang_builds_functions_that_work(self):
        clang = shutil.which("clang++-14") or shutil.which("clang++")
        if not clang:
            self.skipTest("there is no clang++")
        arguments = ["run", APPS / "toolbox", "--text", "hello"]
        self.assert_prints(sakia(*arguments, env={"CXX": f"{clang} -Wall -Werror"}), b"hello\n")
        done = sakia(*arguments, "--text", "fail there", env={"CXX": f"{clang} -Wall -Werror"})
        self.assert_fails(done, 1, "told to fail: there")
