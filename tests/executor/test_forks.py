"""Children that a function forks."""

from executor_support import ExecutorCase
from server_support import Server

SIZES = (10, 4000, 3_000_000)  # In the record, staged, and through a window.


class Python(ExecutorCase):
    def test_a_child_ends_as_a_program_would(self):
        code = """
            def in_child(statement):
                child = os.fork()
                return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) if child else statement

            if (at_import := in_child(None)) is None:
                sys.exit(5)

            @sakia.function
            def first(ctx):
                out = ctx.create(1000)
                status = in_child(ctx.input().text())
                if isinstance(status, str):
                    return exec(status)
                ctx.reply(f"{at_import} {status}\\n")
        """
        self.make("py", code)
        statuses = {
            "pass": 0,
            "sys.exit(3)": 3,
            "sys.exit('no good')": 1,
            "1 / 0": 1,
            "ctx.reply('from the child')": 1,
            "assert not ctx.cancelled() and ctx.attempt() == 1": 0,
            "sys.file = open('note', 'w'); sys.file.write('kept')": 0,
        }
        done = self.stream(*statuses)
        self.assertEqual(done.stdout.decode(), "".join(f"5 {n}\n" for n in statuses.values()))
        for words in (b"no good", b"ZeroDivisionError", b"a forked child cannot make this call"):
            self.assertIn(words, done.stderr)
        self.assertEqual((self.app / "note").read_text(), "kept")

    def test_a_pool_fills_a_buffer(self):
        code = """
            import multiprocessing

            def paint(half):
                size = len(canvas) // 2
                canvas[half * size : (half + 1) * size] = b"ab"[half : half + 1] * size

            @sakia.function
            def first(ctx):
                global canvas
                out = ctx.create(int(ctx.input().text()))
                canvas = out.bytes()
                with multiprocessing.get_context("fork").Pool(2) as pool:
                    pool.map(paint, range(2))
                canvas = None
                ctx.reply(out)
        """
        self.make("py", code, 'functions.first = { attempts = 1, timeout = "60s" }')
        with Server() as server:
            server.deploy("app", self.app)
            for size in SIZES:
                with self.subTest(size):
                    body = server.call("app", str(size)).expect(200).body
                    self.assertTrue(body == b"a" * (size // 2) + b"b" * (size // 2))


class Cpp(ExecutorCase):
    CODE = """
        #include <algorithm>

        static void fill(sakia::Buffer& buffer, char with) {
          std::memset(buffer.bytes().data(), with, buffer.size());
        }

        SAKIA_FUNCTION(first, ctx) {
          const std::string_view how = *ctx.param("child");
          sakia::Buffer staged = ctx.create(524'288);  // The next is a window from 32 KiB on.
          sakia::Buffer out = ctx.create(std::stoul(std::string{ctx.input().text()}));
          std::byte* const bytes = out.bytes().data();
          int go[2], done[2];
          if (pipe(go) != 0 || pipe(done) != 0) abort();
          char signal = 0;
          const pid_t child = fork();
          if (child == 0) {
            fill(out, 'c');
            if (how == "exits") exit(7);
            if (how == "throws") throw std::runtime_error{"child's error"};
            if (how == "returns") return;
            write(done[1], &signal, 1);
            read(go[0], &signal, 1);
            for (bool has_told = false;; has_told = true) {
              std::memset(bytes, '!', 10);
              if (!has_told) write(done[1], &signal, 1);
            }
          }
          int status = 0;
          if (how == "lingers")
            read(done[0], &signal, 1);
          else
            waitpid(child, &status, 0);
          const int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
          ctx.send("next", std::move(out), {.key = std::to_string(code)});
          if (how != "lingers") return;
          write(go[1], &signal, 1);
          read(done[0], &signal, 1);
        }

        SAKIA_FUNCTION(second, ctx) {
          sakia::Buffer other = ctx.create(ctx.input().size());
          fill(other, 'c');
          usleep(20'000);
          const bool are_whole = std::ranges::equal(other.bytes(), ctx.input().bytes()) &&
                                 ctx.input().text().find_first_not_of('c') == std::string::npos;
          ctx.reply(std::string{ctx.input().key()} + (are_whole ? " whole" : " damaged"));
        }
    """
    GRAPH = """
        functions = { first = { sends = ["next"], attempts = 1 }, second.attempts = 1 }
        triggers = [{ bucket = "next", kind = "immediate", run = "second" }]
    """

    def test_a_child_fills_a_buffer_and_cannot_change_it_once_it_is_sent(self):
        self.make("cpp", self.CODE, self.GRAPH)
        for how, status in {"returns": 0, "exits": 7, "throws": 1, "lingers": 0}.items():
            for size in (*SIZES, 100_000):
                with self.subTest(how, size=size):
                    done = self.run_app("--text", size, "--param", f"child={how}")
                    self.assert_prints(done, f"{status} whole".encode())
                    self.assertEqual(b"child's error" in done.stderr, how == "throws")
